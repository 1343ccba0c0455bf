import { generateKeyPairSync } from 'node:crypto'
import { chmod, readdir, readFile, stat, writeFile } from 'node:fs/promises'
import { text } from 'node:stream/consumers'
import { gunzipSync } from 'node:zlib'
import { extract } from 'tar-stream'
import { writeSupportBundle } from '../../../src/diagnosis/support/bundle.ts'
import { Scrubber } from '../../../src/diagnosis/support/scrubber.ts'
import { saveLog } from '../../../src/store/timelines.ts'
import { machine } from '../../support/machines.ts'
import { operationRack } from '../operations/rack.ts'

const KEY = String(generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' }))
const HEX = '0f1e2d3c'.repeat(8)

async function unpack(file: string) {
  const [archive, files] = [extract(), {} as Record<string, string>]
  archive.end(gunzipSync(await readFile(file)))
  for await (const entry of archive) files[entry.header.name.replace('metalman-support/', '')] = await text(entry)
  return files
}

const optionsIn = (dir, more = {}) => {
  const file = dir.join('bundle.tar.gz')
  return { file, version: '1.0.0', logs: [], usualLogs: [], unit: 'metalman', env: { PATH: dir.path }, ...more }
}

test('no secret of the store is in the bundle, wherever it was put and whichever log repeats it', async () => {
  await using rack = await operationRack()
  const planted = {
    bmc: 'correct horse/battery',
    key: KEY.split('\n')[1],
    kubeconfig: 'plantedbearer',
    map: 'plantedinmap',
    inline: 'plantedinline',
    script: 'planted4script',
    variable: 'plantedvariable',
    annotation: 'planted4annotation',
    url: 'planted@inurl',
    query: 'plantedsignature',
    kernel: 'plantedkernel',
    bios: 'plantedbios',
    proxy: 'plantedproxy',
    command: 'planted4command',
    file: 'planted4file',
    kubeadm: 'plantedkubeadm',
    patch: 'planted4patch',
    profile: 'plantedprofile',
  }
  const data = { password: planted.bmc, 'ca.key': KEY, kubeconfig: `user:\n  token: ${planted.kubeconfig}\n` }
  const image = `https://me:${encodeURIComponent(planted.url)}@images.example/d.raw?sig=${planted.query}`
  const n4 = machine('n4', { mac: '52:54:00:00:00:44' }, { image }, { annotations: { note: planted.annotation } })
  const inline = `#cloud-config\nhostname: n4\npassword: ${planted.inline}\nruncmd: [join ${planted.script}]`
  Object.assign(n4.spec, {
    vars: { adminPassword: planted.variable },
    os: { configs: [{ inline }], kernelArgs: [`rd.iscsi.password=${planted.kernel}`] },
    hardware: { bios: { SetupPassword: planted.bios, BootMode: 'Uefi' } },
  })
  const ours = (kind, spec) => ({ apiVersion: n4.apiVersion, kind, metadata: { name: 'x' }, spec })
  const [stored] = await rack.create(
    n4,
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 's' },
      data: Object.fromEntries(Object.entries(data).map(([key, value]) => [key, btoa(value)])),
    },
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'm' }, data: { 'user-data': `passwd: ${planted.map}` } },
    ours('MachineProfile', { os: { configs: [{ inline: `#cloud-config\npassword: "${planted.profile}"` }] } }),
    ours('Cluster', {
      node: {
        httpProxy: `http://me:${planted.proxy}@proxy.example:3128`,
        worker: { preCommands: [`login ${planted.command}`], files: [{ path: '/f', inline: planted.file }] },
      },
      controlPlane: { kubeadmConfig: `certificateKey: ${planted.kubeadm}` },
      rollouts: { podPatch: `env: [{value: ${planted.patch}}]` },
    }),
  )
  const secrets = [...Object.values(planted), encodeURIComponent(planted.bmc), btoa(planted.bmc)]
  const echo = secrets.map((secret) => `n4 said ${secret} today\n`).join('')
  await saveLog(rack.store, stored as any, 'console', echo)
  await rack.setStatus('Machine', 'n4', { phase: 'Failed', message: echo })
  await writeFile(rack.dir.join('serve.log'), echo)

  const env = { PATH: rack.dir.path, https_proxy: 'http://me:plantedenv@proxy.example', OTHER: 'plantedother' }
  const { file } = await writeSupportBundle(
    rack.store,
    optionsIn(rack.dir, { logs: [rack.dir.join('serve.log')], env }),
  )

  const files = await unpack(file)
  const all = Object.values(files).join('\n')
  expect([...secrets, 'planted', btoa(KEY)].filter((secret) => all.includes(secret))).toEqual([])
  expect(files['logs/1-serve.log']).toMatch(/^(?:n4 said \[removed\]=* today\n)+$/)
  expect(JSON.parse(files['machines/n4.json'])).toMatchObject({
    logs: { console: { text: files['logs/1-serve.log'] } },
    verdict: { cause: expect.any(String) },
  })
  expect(JSON.parse(files['resources/Machine.json'])[3].spec).toMatchObject({
    host: { netboot: { image: 'https://[removed]@images.example/d.raw?[removed]' } },
    hardware: { bios: { BootMode: 'Uefi' } },
  })
})

test.each([
  ['GET https://me:p@s/s@host/x', 'GET https://[removed]@host/x'],
  ['https://ghp_abc@host/x', 'https://[removed]@host/x'],
  ['GET /install/first-boot?key=abc&x=1', 'GET /install/first-boot?key=[removed]&x=1'],
  ['sent Bearer abcdefgh.123', 'sent Bearer [removed]'],
  ['X-Auth-Token: a b c\nnext', 'X-Auth-Token: [removed]\nnext'],
  ['{"Password":"a\\"b","UserName":"u"}', '{"Password":[removed],"UserName":"u"}'],
  ['login --password "a b" --user u', 'login --password [removed] --user u'],
  ['joined with abcdef.0123456789abcdef.', 'joined with [removed].'],
  [`n1~${HEX} and\n${HEX}`, 'n1~[removed] and\n[removed]'],
  ['got eyJhbGciOiJSUzI1NiJ9.eyJhIjoxfQ.c2ln', 'got [removed]'],
  ['root:$6$salt$abcdefghijk:1', 'root:[removed]:1'],
  ['source data:,hello%20you', 'source data:,[removed]'],
  [`a\n${KEY}b`, 'a\n[removed]\nb'],
  [`${'MIIEvQIBADANBgkqhkiG9w0B'.repeat(2)}\n-----END`, '[removed]\n-----END'],
])('a secret that the store never held is told by its form: %j', (line, scrubbed) => {
  expect(new Scrubber().scrub(line)).toBe(scrubbed)
})

test.each([
  `pulled oci://registry.example:5000/boot@sha256:${HEX}`,
  'POST https://192.0.2.9/redfish/v1/Systems/1/Actions/ComputerSystem.Reset failed',
  'n1 52:54:00:00:00:01: there is no secret "n1-bmc"; use --bmc-password-stdin',
])('what is needed to find a fault stays: %s', (line) => {
  const scrubber = new Scrubber()
  scrubber.addPrivateText('match: {macaddress: "52:54:00:00:00:01"}\ngateway: 192.0.2.9')
  expect(scrubber.scrub(line)).toBe(line)
})

test('a password that is a common word does not hide the form of another secret', () => {
  const scrubber = new Scrubber()
  scrubber.addSecret('password')
  expect(scrubber.scrub('password=other')).toBe('[removed]=[removed]')
})

test('a log that is one long word is scrubbed too', () => {
  expect(new Scrubber().scrub('a'.repeat(6_000_000))).toBe('[removed]')
})

test('a bad name or a missing log is refused, and nothing is written', async () => {
  await using rack = await operationRack()
  const attempt = (more) => writeSupportBundle(rack.store, optionsIn(rack.dir, more))
  await expect(attempt({ file: rack.dir.join('serve.log') })).rejects.toMatchObject({ code: 'bad-usage', exitCode: 2 })
  await expect(attempt({ file: rack.dir.join('no/b.tgz') })).rejects.toMatchObject({ code: 'unwritable-file' })
  await expect(attempt({ logs: [rack.dir.join('typo')] })).rejects.toMatchObject({ code: 'unreadable-file' })
  expect(await readdir(rack.dir.path)).toEqual(['state'])
})

test('the command writes a private archive with the journal and standard input', async () => {
  await using rack = await operationRack()
  await writeFile(rack.dir.join('journalctl'), '#!/bin/sh\necho "$1"\n')
  await chmod(rack.dir.join('journalctl'), 0o755)
  const options = { cwd: rack.dir.path, input: 'piped\n', env: { PATH: rack.dir.path } }

  const file = rack.dir.join(JSON.parse((await rack.cli('support-bundle --log - --json', options)).stdout).file)

  expect((await stat(file)).mode & 0o777).toBe(0o600)
  expect(await unpack(file)).toMatchObject({
    'about.json': expect.stringContaining('METALMAN_STATE_DIR'),
    'logs/1-stdin': 'piped\n',
    'logs/journal': '--unit=metalman\n',
  })
})
