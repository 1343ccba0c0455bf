import { parseMembers } from '../../../src/cluster/etcd.ts'
import { quorumFault } from '../../../src/cluster/quorum.ts'

const member = (n: number, more = '') =>
  `{"ID":976418850872671191${n},"name":"cp-${n}","peerURLs":["https://10.0.0.${n}:2380"],` +
  `"clientURLs":["https://10.0.0.${n}:2379"]${more}}`
const list = (...members: string[]) => `{"header":{"raft_term":2},"members":[${members.join()}]}\n`
const seat = (n: number) => ({ name: `cp-${n}`, addresses: [`10.0.0.${n}`] })

test('a member that never started is known by its address, and an id keeps all its digits', () => {
  const members = parseMembers(list(member(7), '{"ID":162,"peerURLs":["https://10.0.0.2:2380"]}'))

  expect(members).toMatchObject([{ id: '87815db73e9b566d' }, { name: '', clientUrls: [] }])
  expect(quorumFault(members, [members[0]], [seat(2)])).toBeUndefined()
})

test('a list that was cut off is not taken for a shorter one', () => {
  const whole = list(member(1), member(2)).trim()

  for (let length = 0; length < whole.length; length++) expect(parseMembers(whole.slice(0, length))).toBeUndefined()
  expect(parseMembers(whole)).toHaveLength(2)
})

test.each([
  ['one of three healthy', [1, 2, 3], [1], false],
  ['the sick one of three', [2, 3], [1], false],
  ['a healthy one beside a sick one', [1, 2], [1], true],
  ['all three', [1, 2, 3], [1, 2, 3], true],
  ['a healthy one, where only a learner is healthy too', [1, 2, 4], [1], true],
])('removing %s', (_, healthy, leaving, isRefused) => {
  const members = parseMembers(list(member(1), member(2), member(3), member(4, ',"isLearner":true')))

  const fault = quorumFault(
    members,
    healthy.map((n) => members[n - 1]),
    leaving.map(seat),
  )

  expect(fault !== undefined).toBe(isRefused)
})
