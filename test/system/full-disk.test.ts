import { randomBytes } from 'node:crypto'
import { mkdir, rm, writeFile } from 'node:fs/promises'
import { metalmanIn } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'
import { mustRun } from '../support/process.ts'
import { relayedOffer } from '../support/relay.ts'
import { call, smallDisk } from '../support/scripted-installer.ts'
import { startServePxe } from '../support/serve.ts'

const MAC = '52:54:00:00:00:01'

test('on a full disk commands fail whole and the server goes on; with room again, all is well', async () => {
  const disk = Buffer.concat([smallDisk(), randomBytes(2 ** 20)])
  await using dir = await tempDir({
    'boot/metadata.yaml': 'dhcpBootImageName: a\n',
    'boot/a': 'loader',
    'disk.raw': disk,
  })
  const stateDir = dir.join('state')
  await mkdir(stateDir)
  await mustRun('mount', ['-t', 'tmpfs', '-o', 'size=8m', 'tmpfs', stateDir])
  await using _mount = { [Symbol.asyncDispose]: () => mustRun('umount', [stateDir]).then(() => {}) }
  const metalman = (...words: string[]) => metalmanIn(stateDir)(words, { cwd: dir.path })
  const addAndPull = () =>
    Promise.all([
      metalman('machine', 'create', 'n2', '--mac', '52:54:00:00:00:02'),
      metalman('image', 'pull', './disk.raw'),
    ])
  await metalman('machine', 'create', 'n1', '--mac', MAC, '--ip', '127.0.0.5/8', '--netboot-image', 'dir:boot')
  await using server = await startServePxe({ stateDir })

  await expect(writeFile(dir.join('state/filler'), Buffer.alloc(2 ** 24))).rejects.toThrow('ENOSPC')

  const refusal = { status: 1, stderr: expect.stringMatching(/error: .*(?:full|space)/) }
  expect(await addAndPull()).toMatchObject([refusal, refusal])
  await server.waitFor('cannot record this server')
  expect(await relayedOffer(MAC, { port: server.ports.dhcp })).toBe('127.0.0.5')
  expect((await call(`${server.summary.serveUrl}/a`, { localAddress: '127.0.0.5' })).text).toBe('loader')
  await server.waitFor('cannot keep what "machine explain" shows')

  await rm(dir.join('state/filler'))

  expect(await addAndPull()).toMatchObject([{ status: 0, stdout: 'machine/n2 created\n' }, { status: 0 }])
  await server.stop()
  expect((await metalman('machine', 'explain', 'n1')).stdout).toMatch(/offered 127.0.0.5[^]*sent a /)
})
