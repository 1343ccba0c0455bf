// The live views and completion, in a real terminal.
import { chmod, writeFile } from 'node:fs/promises'
import { BIN, cleanEnvironment, run } from '../support/cli.ts'
import { type JoinRack, startJoinRack } from '../support/join-rack.ts'
import { mustRun } from '../support/process.ts'
import { diskLine, takeTicket } from '../support/scripted-installer.ts'
import { until } from '../support/wait.ts'

let rack: JoinRack
const tmux = (...words: string[]) =>
  mustRun('tmux', ['-u', '-S', rack.dir.join('tmux'), '-f', '/dev/null', ...words], { env: environment() })
const environment = () => ({
  ...cleanEnvironment(rack.dir.join('state')),
  CI: 'false',
  HOME: rack.dir.path,
  PATH: `${rack.dir.path}:${process.env.PATH}`,
})
const type = (...keys: string[]) => tmux('send-keys', ...keys)
let screen = ''
const shows = (pattern: RegExp) =>
  until(
    () => `${pattern} on:\n${screen}`,
    async () => pattern.test((screen = await tmux('capture-pane', '-p'))),
    25_000,
    100,
  )

async function expectCleanTerminal() {
  await type('echo "status=$? $(stty -a | grep -c -e -icanon)"', 'Enter')
  await shows(/^status=\d+ 0$/m)
  expect(await tmux('display', '-p', '#{alternate_on} #{cursor_flag}')).toBe('0 1\n')
}

beforeAll(async () => {
  rack = await startJoinRack()
  await writeFile(rack.dir.join('metalman'), `#!/bin/sh\nexec '${process.execPath}' '${BIN}' "$@"\n`)
  await chmod(rack.dir.join('metalman'), 0o755)
  const rows = Array.from({ length: 999 }, (_, index) => `node-${index + 1},0200${String(index).padStart(8, '0')}\n`)
  await writeFile(rack.dir.join('rack.csv'), `name,mac\n${rows.join('')}`)
  await rack.metalman('machine', 'import', 'rack.csv')
  const busy = rack.member('busy', {}, (await rack.addBmc()).netboot)
  delete busy.spec.kubernetes
  await rack.apply([busy], '--provision')
  const { ask } = await takeTicket(rack.server().summary.serveUrl, rack.addresses.get('busy'))
  await ask('plan', diskLine('sda', 'S1'))
  await ask('report', 'stage=writing\ndone=42\ntotal=100\n')
})
afterAll(() => rack?.[Symbol.asyncDispose]())
beforeEach(() => tmux('new-session', '-d', '-x', '80', '-y', '24', 'exec bash --norc'))
afterEach(async () => {
  await tmux('kill-server')
  await until('tmux to end', () =>
    tmux('list-sessions').then(
      () => false,
      (error) => /no server/.test(error.message),
    ),
  )
})

test('top fits 1,000 machines in 80 columns, scrolls, filters, explains, and is resized and interrupted', async () => {
  await type('metalman top', 'Enter')
  await shows(
    /^1000 machines, 1 Provisioning\nNAME .*\nbusy +Provisioning On +writing the disk 42% [^]*node-19 .*\n.*q quit/,
  )
  await type('End')
  await shows(/node-999 .*\n.*q quit/)
  await type('/', 'bus', 'Enter')
  await shows(/^1 of 1000 machines/)
  await type('Enter')
  await shows(/install +the installer has started[^]*cause: write-unfinished/)
  await type('Escape')
  await shows(/^1 of 1000 machines/)
  await type('Escape')
  await tmux('resize-window', '-x', '50', '-y', '8')
  await shows(/^1000 machines.*\nNAME .*\nbusy .*…\n(?:node-\d.*\n){3}↑↓.*\n\n$/)

  await type('C-c')

  await shows(/^bash\S+ metalman top\nbash/m)
  await expectCleanTerminal()
  expect(screen).toContain('status=0')
})

test('a wait is redrawn in place when resized, and leaves the terminal clean when interrupted', async () => {
  await type(`metalman operation wait ${(await rack.status('busy')).install.operation}`, 'Enter')
  await shows(/^busy .*writing the disk +█+░+/m)
  await tmux('resize-window', '-x', '40', '-y', '20')
  await shows(/^busy .*…$/m)
  await tmux('resize-window', '-x', '100', '-y', '24')
  await shows(/^busy .*to \/dev\/sda$/m)

  await type('C-c')

  await shows(/interrupted by SIGINT[^]*\nbash/)
  expect(screen.match(/^busy /gm)).toHaveLength(1)
  await expectCleanTerminal()
})

test.each([
  ['bash --norc', 'source <(metalman completion bash)'],
  ['zsh -f', 'autoload compinit; compinit -u; source <(metalman completion zsh)'],
])('%s completes a name', async (shell, setup) => {
  await type(`exec ${shell}`, 'Enter', `${setup}; echo set$((1+1))`, 'Enter')
  await shows(/set2/)
  await type('metalman machine explain bu', 'Tab')
  expect(await shows(/machine explain busy/)).toBe(true)
})

test('fish completes a name', async () => {
  const script = 'metalman completion fish | source; complete -C "metalman machine explain bu"'
  expect((await run('fish', ['--no-config', '-c', script], { env: environment() })).stdout).toBe('busy\n')
})

test("under --host a prompt uses the caller's terminal, and Ctrl-C there ends it and deletes nothing", async () => {
  await writeFile(rack.dir.join('ssh'), '#!/bin/sh\nexec metalman remote\n', { mode: 0o755 })
  await type('metalman machine delete node-7 --host ssh://jump', 'Enter')
  await shows(/delete machine node-7\. Go on\?/)

  await type('C-c')

  await shows(/error: cancelled[^]*^bash\S*[#$] *$/m)
  await expectCleanTerminal()
  expect(await rack.store.get('Machine', 'node-7')).toBeDefined()
})
