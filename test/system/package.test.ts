import { existsSync } from 'node:fs'
import { cp, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { jest } from '@jest/globals'
import { cleanEnvironment } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'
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

/** A repository whose one commit is the checkout as it stands, uncommitted changes included. */
async function repositoryOfCheckout() {
  const repository = await tempDir()
  const listing = await mustRun('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
    cwd: CHECKOUT,
  })
  for (const file of listing.split('\0').filter((name) => name && existsSync(join(CHECKOUT, name)))) {
    await cp(join(CHECKOUT, file), repository.join(file))
  }
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'].flatMap((s) => ['-c', s])
  for (const args of [['init'], ['add', '--all'], ['commit', '--message', 'Snapshot']]) {
    await mustRun('git', [...settings, ...args], { cwd: repository.path })
  }
  return { ...repository, url: `git+file://${repository.path}` }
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

test('installed globally from npm pack, with install scripts off, it serves a boot', async () => {
  await using prefix = await tempDir()
  const [{ filename }] = JSON.parse(await npm(['pack', '--json', '--pack-destination', prefix.path], CHECKOUT))
  await npm(['install', '--global', '--prefix', prefix.path, '--ignore-scripts', `./${filename}`], prefix.path)

  await expectToServeABoot(prefix.join('bin/metalman'))
})

test('installed globally from a git URL, it serves a boot', async () => {
  await using prefix = await tempDir()
  {
    await using repository = await repositoryOfCheckout()
    await npm(['install', '--global', '--prefix', prefix.path, '--install-links', repository.url], prefix.path)
  }

  await expectToServeABoot(prefix.join('bin/metalman'))
})

test('a global install from a git URL without --install-links is told to add it', async () => {
  await using prefix = await tempDir()
  await using repository = await repositoryOfCheckout()

  const install = npm(['install', '--global', '--prefix', prefix.path, repository.url], prefix.path)
  await expect(install).rejects.toThrow('add --install-links to the command')
})

test('as a dependency from a git URL, it serves a boot and its library imports', async () => {
  await using project = await tempDir({
    'package.json': '{ "private": true, "type": "module" }',
    'main.js': "console.log(JSON.stringify(Object.keys(await import('metalman'))))",
  })
  {
    await using repository = await repositoryOfCheckout()
    await npm(['install', repository.url], project.path)
  }

  await expectToServeABoot(project.join('node_modules/.bin/metalman'))
  const exported = JSON.parse(await mustRun(process.execPath, ['main.js'], { cwd: project.path }))
  expect(exported).toContain('OperatorError')
  const manifest = JSON.parse(await readFile(project.join('node_modules/metalman/package.json'), 'utf8'))
  expect(existsSync(project.join('node_modules/metalman', manifest.exports['.'].types))).toBe(true)
})
