import { parseMembers } from '../../../src/nodes/etcd.ts'
import { quorumFault } from '../../../src/nodes/quorum.ts'

const line = (n: number, learner = false) =>
  `ffffffffffffff0${n}, started, cp-${n}, https://10.0.0.${n}:2380, https://10.0.0.${n}:2379, ${learner}\n`
const seat = (n: number) => ({ name: `cp-${n}`, addresses: [`10.0.0.${n}`] })

test('a member that never started is known by its address, and an id keeps all its digits', () => {
  const members = parseMembers(`${line(1)}a2, unstarted, , https://10.0.0.2:2380, , false\n`)

  expect(members).toMatchObject([{ id: 'ffffffffffffff01' }, { name: '', clientUrls: [] }])
  expect(quorumFault(members, [members[0]], [seat(2)])).toBeUndefined()
})

test.each([
  ['one of three healthy', [1, 2, 3], [1], false],
  ['the sick one of three', [2, 3], [1], false],
  ['a healthy one beside a sick one', [1, 2], [1], true],
  ['all three', [1, 2, 3], [1, 2, 3], true],
  ['a healthy one, where only a learner is healthy too', [1, 2, 4], [1], true],
])('removing %s', (_, healthy, leaving, isRefused) => {
  const members = parseMembers(line(1) + line(2) + line(3) + line(4, true))

  const fault = quorumFault(
    members,
    healthy.map((n) => members[n - 1]),
    leaving.map(seat),
  )

  expect(fault !== undefined).toBe(isRefused)
})
