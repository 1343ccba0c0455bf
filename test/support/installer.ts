// The real installer, opposite a scripted server.
import { createReadStream } from 'node:fs'
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { packagePath } from '../../src/common/package-files.ts'
import { joinInitrd, packCpio } from '../../src/images/build/cpio.ts'
import { packDisk } from '../../src/images/systems/pack.ts'
import { defaultImage } from './default-image.ts'
import type { Network } from './netns.ts'
import { mustRun } from './process.ts'
import { type Firmware, startGuest } from './qemu.ts'

export const TOKEN = 'a-token-for-this-install-only'
export const GUEST_MAC = '52:54:00:00:05:01'

/** Applies to the requests for `path` numbered `from` to `to`, counting from 1. */
type Fault = { path: string; from: number; to?: number; status?: number; body?: string; kind?: 'damage' | 'hang' }
export type Script = {
  disk: string
  provisioner?: string
  config?: Record<string, string>
  faults?: Fault[]
  mark?: string
  kernel?: string
  isFirst?: boolean
}

/** Makes `folder`, with the packed image and a certificate for the network's address. */
export async function prepareServer(network: Network, folder: string, image: string) {
  await mkdir(folder)
  await packDisk(createReadStream(image, { highWaterMark: 2 ** 22 }), folder)
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', 'key.pem']
  const names = ['-subj', '/CN=installer test', '-addext', `subjectAltName=IP:${network.address}`]
  await mustRun('openssl', ['req', '-x509', ...key, ...names, '-out', 'cert.pem'], { cwd: folder })
}

export async function startServer(network: Network, folder: string, script: Script) {
  const { disk, provisioner = 'none', kernel = '', config = {}, faults = [] } = script
  const ca = await readFile(join(folder, 'cert.pem'), 'base64')
  const answers = {
    plan: `disk=${disk}\nmethod=image\nprovisioner=${provisioner}\nkernel=${kernel}\nmark=${script.mark ?? ''}\n`,
    report: 'ok\n',
    ...Object.fromEntries(Object.entries(config).map(([name, text]) => [`config/${name}`, text])),
  }
  const ticket = `url=https://${network.address}:8443\ntoken=${TOKEN}\nca=${ca}\n${script.isFirst ? 'first=1\n' : ''}`
  const { address } = network
  await writeFile(join(folder, 'script.json'), JSON.stringify({ address, token: TOKEN, ticket, answers, faults }))
  const server = network.start(process.execPath, [packagePath('test', 'fixtures', 'installer', 'server.mjs'), folder])
  await server.waitFor('listening')
  const requests = (path: string): { body: string; range?: string; port: number }[] =>
    (server.stdout().match(/.+\n/g) ?? []).map((line) => JSON.parse(line)).filter((each) => each.path === path)
  return { ...server, requests, lastReport: () => requests('report').at(-1)?.body }
}

/** Boots the default image's kernel directly. `files` are added to its initrd, which is written to `initrd`. */
export async function bootInstaller(
  network: Network,
  guest: { firmware: Firmware; initrd: string; files?: Map<string, Buffer>; kernelLine: string; args: string[] },
) {
  const { root } = await defaultImage()
  const extra = packCpio(guest.files ?? new Map(), { isProgram: true })
  await writeFile(guest.initrd, joinInitrd([await readFile(join(root, 'initrd')), extra]))
  const ours = `metalman.url=http://${network.address}:8880 metalman.mac=${GUEST_MAC}`
  const kernelLine = `console=ttyS0 quiet ${ours} ${guest.kernelLine}`
  const boot = ['-m', '1024', '-kernel', join(root, 'vmlinuz'), '-initrd', guest.initrd, '-append', kernelLine]
  return startGuest(network, { firmware: guest.firmware, mac: GUEST_MAC, args: [...boot, ...guest.args] })
}
