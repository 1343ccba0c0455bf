import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { jest } from '@jest/globals'
import { cleanEnvironment, run } from '../support/cli.ts'
import { tempDir, writeTree } from '../support/files.ts'
import { createNetwork } from '../support/netns.ts'
import { mustRun } from '../support/process.ts'
import { startServePxe } from '../support/serve.ts'

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url))
const UDHCPC_SCRIPT = join(CHECKOUT, 'test/fixtures/netboot/udhcpc-script')
const MAC = '52:54:00:77:00:02'
const LOADER = 'a loader of more than one block\n'.repeat(200)
const INSTALL_TIMEOUT_MS = 300_000

jest.setTimeout(INSTALL_TIMEOUT_MS + 60_000)

/** npm as a user's shell would run it, without what `npm run` tells its scripts about this checkout. */
function npm(args: string[], cwd: string) {
  const fromNpmRun = /^npm_(package|lifecycle|config_(local_prefix|global_prefix|prefix|loglevel))/
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !fromNpmRun.test(name)))
  env.PATH = env
    .PATH!.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':')
  return mustRun('npm', [...args, '--prefer-offline', '--no-audit', '--no-fund'], {
    cwd,
    env,
    timeout: INSTALL_TIMEOUT_MS,
  })
}

/** Makes a repository whose one commit is the checkout as it stands, uncommitted changes included. Gives its URL. */
async function snapshotCheckout(path: string) {
  await mustRun('git', ['init', '--bare', path])
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'].flatMap((s) => ['-c', s])
  const git = [...settings, '--git-dir', path, '--work-tree', CHECKOUT]
  await mustRun('git', [...git, 'add', '--all'], { cwd: CHECKOUT })
  await mustRun('git', [...git, 'commit', '--message', 'Snapshot'], { cwd: CHECKOUT })
  return `git+file://${path}`
}

async function weigh(folder: string) {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true })
  const kibibytes = Number.parseInt(await mustRun('du', ['-sk', '--apparent-size', folder]))
  return { files: entries.filter((entry) => entry.isFile()).length, megabytes: (kibibytes * 1024) / 1e6 }
}

async function readLicence(name: string) {
  const folder = join(CHECKOUT, 'node_modules', name)
  const file = (await readdir(folder)).find((one) => /^licen[cs]e/i.test(one))
  return readFile(join(folder, file!), 'utf8')
}

/** Plays a BIOS machine against the installed program: DHCP, the loader by TFTP, and its script by HTTP. */
async function expectToServeABoot(metalman: string) {
  await using work = await tempDir({
    'image/metadata.yaml': 'loaders: { bios: undionly.kpxe }\nipxeScript: boot.ipxe\n',
    'image/undionly.kpxe': LOADER,
    'image/boot.ipxe.tmpl': '#!ipxe\nkernel {{ .ServeURL }}/vmlinuz name={{ .Machine.Name }}\n',
  })
  const stateDir = work.join('state')
  const machine = ['n1', '--mac', MAC, '--ip', '10.77.0.50/24', '--netboot-image', `dir:${work.join('image')}`]
  await mustRun(metalman, ['machine', 'create', ...machine], { cwd: work.path, env: cleanEnvironment(stateDir) })

  await using network = await createNetwork()
  const client = await network.addHost({ mac: MAC })
  const args = ['--dhcp-interface', network.bridge]
  await using server = await startServePxe({ stateDir, namespace: network, command: [metalman], args })

  const udhcpc = ['-i', 'eth0', '-f', '-q', '-n', '-T', '1', '-t', '10', '-V', 'PXEClient', '-x', '0x5d:0000']
  const lease = await client.mustRun('udhcpc', [...udhcpc, '-s', UDHCPC_SCRIPT])
  expect(lease).toBe('lease 10.77.0.50 10.77.0.1 undionly.kpxe\n')

  await client.mustRun('atftp', ['--get', '-r', 'undionly.kpxe', '-l', work.join('loader'), network.address])
  expect(await readFile(work.join('loader'), 'utf8')).toBe(LOADER)

  const script = await client.mustRun('curl', ['-fsS', '--noproxy', '*', 'http://10.77.0.1:8880/boot.ipxe'])
  expect(script).toBe('#!ipxe\nkernel http://10.77.0.1:8880/vmlinuz name=n1\n')
  expect(await server.stop()).toEqual({ status: 0, signal: null })
}

describe('from npm pack, with install scripts off', () => {
  let project
  const installed = (...path: string[]) => project.join('node_modules/metalman', ...path)

  beforeAll(async () => {
    project = await tempDir({ 'package.json': '{ "private": true, "type": "module" }' })
    const [{ filename }] = JSON.parse(await npm(['pack', '--json', '--pack-destination', project.path], CHECKOUT))
    await npm(['install', '--ignore-scripts', `./${filename}`], project.path)
  })
  afterAll(() => project[Symbol.asyncDispose]())

  test('it serves a boot', () => expectToServeABoot(project.join('node_modules/.bin/metalman')))

  test('it is under 60 MB and 1,000 files, with all that it depends on', async () => {
    const { files, megabytes } = await weigh(project.join('node_modules'))
    expect(files).toBeLessThan(1000)
    expect(megabytes).toBeLessThan(60)
  })

  test('it holds the licences of the packages in its bundle', async () => {
    const notices = await readFile(installed('dist/THIRD-PARTY-LICENSES.txt'), 'utf8')
    for (const name of ['@oclif/core', '@kubernetes/client-node', 'ink', 'openpgp', 'undici', 'yaml', 'ws', 'zod']) {
      const notice = notices.split(/^={80}$/m).find((text) => text.trim().startsWith(`${name} `))
      expect(notice).toContain((await readLicence(name)).trim())
    }
  })

  test('it holds the schemas, and SQLite for both kinds of Mac', async () => {
    const script = `
      const { title } = require('metalman/schemas/machine.json')
      const addon = require('node-gyp-build').resolve('node_modules/@photostructure/sqlite')
      console.log(title, require('path').basename(require('path').dirname(addon)))`
    for (const arch of ['arm64', 'x64']) {
      const env = { npm_config_platform: 'darwin', npm_config_arch: arch }
      const output = await mustRun(process.execPath, ['--eval', script], { cwd: project.path, env })
      expect(output).toBe(`metalman Machine darwin-${arch}\n`)
    }
  })

  // Its parser of JSON is loaded past the bundler.
  test('it places a fault in a JSON config', async () => {
    await writeTree(project.path, { 'bad.ign': '{"ignition": {"version": "3.4.0"},\n"storage": {"files": 7}}' })
    const result = await run(process.execPath, [installed('bin/run.js'), 'ignition', 'render', project.join('bad.ign')])
    expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining('bad.ign:2:') })
  })

  test('a strict TypeScript program that checks its libraries compiles against it, and runs', async () => {
    const compilerOptions = {
      strict: true,
      skipLibCheck: false,
      declaration: true,
      module: 'nodenext',
      target: 'esnext',
      types: ['node'],
      typeRoots: [join(CHECKOUT, 'node_modules/@types')],
    }
    await writeTree(project.path, {
      'tsconfig.json': JSON.stringify({ compilerOptions, files: ['main.ts'] }),
      'main.ts': `
        import { type Kube, type Machine, openStore, type UpgradeRequest } from 'metalman'
        // @ts-expect-error: zod's types were found, so this is not any
        export const mac = ({ spec }: Machine): number => spec.host.netboot.dhcpLeases[0].mac
        // @ts-expect-error: and the Kubernetes client's
        export const context = (kube: Kube): number => kube.config.getCurrentContext()
        // @ts-expect-error: and those of its objects
        export const isPicked: UpgradeRequest['isPicked'] = (node) => node.metadata?.nome === 'n1'
        const store = await openStore({ stateDir: 'state' })
        export const machines = await store.list('Machine')
        console.log(machines.map(({ metadata }) => metadata.name))
        await store[Symbol.asyncDispose]()`,
    })

    await mustRun(join(CHECKOUT, 'node_modules/.bin/tsc'), ['--project', project.path])

    expect(await mustRun(process.execPath, ['main.js'], { cwd: project.path })).toBe('[]\n')
  })
})

describe('installed globally from a git URL', () => {
  test('it serves a boot', async () => {
    await using prefix = await tempDir()
    {
      await using repository = await tempDir()
      const url = await snapshotCheckout(repository.path)
      await npm(['install', '--global', '--prefix', prefix.path, '--install-links', url], prefix.path)
    }

    await expectToServeABoot(prefix.join('bin/metalman'))
  })

  test('without --install-links, it is told to add it', async () => {
    await using prefix = await tempDir()
    await using repository = await tempDir()
    const url = await snapshotCheckout(repository.path)

    const install = npm(['install', '--global', '--prefix', prefix.path, url], prefix.path)
    await expect(install).rejects.toThrow('add --install-links to the command')
  })
})
