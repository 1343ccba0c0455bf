import { readdir } from 'node:fs/promises'
import { PassThrough } from 'node:stream'
import { setImmediate } from 'node:timers/promises'
import fc from 'fast-check'
import { parseHost, takeHost } from '../../../../src/ui/remote/address.ts'
import { fileCalls } from '../../../../src/ui/remote/answers.ts'
import { Link } from '../../../../src/ui/remote/link.ts'
import { NamedFiles } from '../../../../src/ui/remote/named.ts'
import { passedOn } from '../../../../src/ui/remote/permissions.ts'
import { objectsIn } from '../../../../src/ui/remote/protocol.ts'
import { tempDir } from '../../../support/files.ts'
import { until } from '../../../support/wait.ts'

test.each([
  ['ssh://jump', '-- jump'],
  ['ssh://ci@jump.example:2222/', '-l ci -p 2222 -- jump.example'],
  ['ssh://ci@corp.example@[fd00::1]', '-l ci@corp.example -- fd00::1'],
])('%s leads ssh to %s', (url, words) => {
  expect(parseHost(url, '--host').sshWords.join(' ')).toBe(words)
})

test.each(['', 'jump', 'tcp://jump', 'ssh://-oProxyCommand=x', 'ssh://u:hunter2@jump', 'ssh://jump/srv', 'ssh://j:0'])(
  'the host "%s" is refused, and not repeated',
  (url) => {
    expect(() => takeHost(['top', '--host', url], {})).toThrow(/^--host is (empty|no address of a jump host)$/)
  },
)

test('no address gives ssh an option or a shell anything to expand', () => {
  const part = fc.string({ unit: fc.constantFrom(...'a1-@:[]. ;`\n/='.split('')), maxLength: 8 })
  const check = (text) => {
    let words = ['--', 'refused']
    try {
      words = parseHost(`ssh://${text}`, '--host').sshWords
    } catch (error: any) {
      expect(error.code).toBe('bad-usage')
    }
    expect(words.join(' ')).toMatch(/^(-l \w[\w.@-]* )?(-p \d+ )?-- [\w:.][\w:.-]*$/)
  }
  fc.assert(fc.property(part, check), { seed: 22, numRuns: 2000 })
})

test('the flag wins over the variable, and a render or help stays here', () => {
  const hostOf = (line) => takeHost(line.split(' '), { METALMAN_HOST: 'ssh://a' }).host?.url
  const lines = ['top', '--host ssh://b top', 'deploy systemd -- --host=x', 'ignition render a.bu', 'top --help']

  expect(lines.map(hostOf)).toEqual(['ssh://a', 'ssh://b', 'ssh://a', undefined, undefined])
})

test("only the terminal's and metalman's variables reach the jump host, and a reader's not even those", () => {
  const env = { TERM: 'xterm', METALMAN_STORE: 'kubernetes', METALMAN_HOST: 'ssh://a', NODE_OPTIONS: '-r x' }

  expect(passedOn(env, { readOnly: false })).toEqual({ TERM: 'xterm', METALMAN_STORE: 'kubernetes' })
  expect(passedOn(env, { readOnly: true })).toEqual({ TERM: 'xterm' })
})

test('the jump host may read what the command line and its files name, and nothing else', () => {
  const named = new NamedFiles(['apply', '-fdeploy/a.yaml', '--ssh-key=/home/u/.ssh/id.pub', 'oci:img:v1'], '/home/u')
  const text = 'image: ../images/d.raw # / . ..\nfile: "./my files/x.bu"\nca: /etc/ssl/ca.pem\nnetbootImage: dir:boot/'
  named.addText(Buffer.from(text), '/home/u/deploy/a.yaml')
  const allowed = ['deploy/a.yaml', '.ssh/id.pub', 'img/index.json', 'images/d.raw', 'deploy/my files/x.bu']
  const others = ['.ssh/id', '/etc/ssl/key.pem', 'deploy/b.yaml', 'images/e.raw', 'img/../.netrc', '.', '/']

  expect([...allowed, 'deploy/boot/shim.efi', ...others].filter((path) => !named.allows(path))).toEqual(others)
})

test('the jump host may write only the output, and a write that is cut off leaves no file', async () => {
  await using dir = await tempDir()
  const [words, stop] = [['cluster', 'backup', 'in', '-o', dir.join('out')], new AbortController()]
  const calls: any = fileCalls(words, new NamedFiles(words, dir.path), stop.signal)
  expect(() => calls.create('in', 0o600)).toThrow('which this command does not name')
  expect(() => calls.variable('HOME')).toThrow('which this command does not name')
  calls.create(dir.join('out'), 0o600)
  await calls.write(btoa('half'))
  await until('a draft', async () => (await readdir(dir.path)).length === 1)

  stop.abort()

  await expect(calls.finish()).rejects.toThrow('cannot write')
  expect(await readdir(dir.path)).toEqual([])
})

test('messages arrive once and in order, wherever connections are cut', async () => {
  const check = async (cuts: number[]) => {
    const got: number[][] = [[], []]
    const links = got.map((list) => new Link<any, any>(({ n }) => void list.push(n)))
    let sent = 0
    for (const limit of [...cuts, Infinity]) {
      const [wires, counts] = [[new PassThrough(), new PassThrough()], links.map(({ received }) => received)]
      const uses = links.map((link, side) => {
        let left = limit
        const output: any = {
          write: (line) =>
            wires[1 - side].writable &&
            wires[1 - side].write(line.slice(0, Math.max(0, (left -= line.length) + line.length))),
          destroy() {},
        }
        return link.use(objectsIn(wires[side]), output, counts[1 - side])
      })
      for (const end = sent + 3; sent < end; sent++) for (const link of links) link.send({ n: sent })
      await (limit === Infinity ? Promise.all(links.map((link) => link.delivered())) : setImmediate())
      for (const wire of wires) wire.end()
      await Promise.all(uses)
    }
    const all = Array.from({ length: sent }, (_, n) => n)
    expect(got).toEqual([all, all])
  }
  await fc.assert(fc.asyncProperty(fc.array(fc.nat(80), { maxLength: 6 }), check), { seed: 22 })
})
