import { existsSync } from 'node:fs'
import { hostname } from 'node:os'
import { commandLine, HISTORY_LIMITS, listHistory, Trail } from '../../../src/store/history.ts'
import { openStore } from '../../../src/store/open.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'

test('changes are recorded with their user; reading, rehearsing and changing nothing are not', async () => {
  await using dir = await tempDir()
  const metalman = (line) => metalmanIn(dir.path)(line.split(' '), { env: { SUDO_USER: 'operator' } })
  const [create, lock] = ['machine create n1 --mac 52:54:00:00:00:01', 'machine lock n1']
  for (const line of [create, create, `${lock} --dry-run`, lock, 'machine power n1 on']) await metalman(line)

  const entries = JSON.parse((await metalman('history n1 --json')).stdout).map(({ spec }) => spec)

  const by = { user: 'operator', from: hostname() }
  expect(entries).toMatchObject([
    { ...by, command: create, exitCode: 0, changes: [{ action: 'created', kind: 'Machine', names: ['n1'] }] },
    { ...by, command: lock, exitCode: 0, changes: [{ action: 'changed', kind: 'Machine', names: ['n1'] }] },
    { ...by, command: 'machine power n1 on', exitCode: 1, changes: [] },
  ])
})

test('the oldest entries make room', async () => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })
  const old = Array.from({ length: HISTORY_LIMITS.entries }, (_, index) => ({
    action: 'create',
    resource: { kind: 'HistoryEntry', metadata: { name: `1${1000 + index}` }, spec: { command: `old ${index}` } },
  }))
  await store.commit(old as any)

  await new Trail({ user: 'u', from: 'h' }, ['new']).save(store, 0)

  const commands = (await listHistory(store)).map(({ spec }) => spec.command)
  expect({ count: commands.length, first: commands[0], last: commands.at(-1) }).toEqual({
    count: HISTORY_LIMITS.entries,
    first: 'old 1',
    last: 'new',
  })
})

test('a command line is kept without its secrets', () => {
  const words = ['--var', 'a=s', '--var=b=s', 'https://u:s@h/p?sig=s', 'abcdef.0123456789abcdef', 'two words']

  expect(commandLine(words)).toBe('--var a=*** --var=b=*** https://***@h/p?*** abcdef.*** "two words"')
})

test.each([
  ['machine list', 0, 'warning: there is no state in'],
  ['image list', 0, 'warning: there is no state in'],
  ['machine delete n1 --yes', 2, 'warning: there is no state in'],
  ['state backup -', 2, 'error: there is no state in'],
  ['machine create n1 --mac 52:54:00:00:00:01 --dry-run', 0, ''],
])('"%s" does not create a mistyped state folder', async (line, status, message) => {
  await using dir = await tempDir()

  const result = await metalmanIn(dir.join('stat'))(line.split(' '))

  expect(result).toMatchObject({ status, stderr: expect.stringContaining(message) })
  expect(existsSync(dir.join('stat'))).toBe(false)
})
