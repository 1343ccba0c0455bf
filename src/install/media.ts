// Each machine's virtual media: the netboot image's files, with the machine's kernel line and ticket beside them.
// The URL's secret opens the ISO, and so the token. Its digest is the key that the installer shows in the clear, in
// place of a source address. The digest of that is in the session, where anyone may see it.
import { randomBytes } from 'node:crypto'
import { readFile, stat } from 'node:fs/promises'
import { join } from 'node:path'
import { bootNicsOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { MEDIA_NAME } from '../bmc/bmc.ts'
import { OperatorError } from '../common/errors.ts'
import type { Report } from '../common/report.ts'
import { poll } from '../common/wait.ts'
import { renderPackageTemplate } from '../go-template/package-templates.ts'
import { packCpio } from '../images/build/cpio.ts'
import { ifPresent, sha256 } from '../images/files.ts'
import type { Route } from '../net/http/routes.ts'
import { sendContent, sendText } from '../net/http/send.ts'
import type { HttpExchange } from '../net/http/server.ts'
import type { BootService } from '../netboot/boot-service.ts'
import type { MediaSource } from '../netboot/delivery.ts'
import type { Fleet } from '../netboot/fleet.ts'
import { assembleIso, type Iso, type IsoFile } from '../netboot/iso.ts'
import { installerBoot } from '../netboot/kernel-line.ts'
import { ensureServerAuthority } from '../store/server-authority.ts'
import type { Store } from '../store/store.ts'
import { liveToken, readMediaRecord, writeMediaRecord } from './tokens.ts'
import { policyOf } from './tpm/policy.ts'
import { formatFields } from './wire.ts'

/** Fixed for an attempt, so that neither a restart nor an edit changes a byte under the BMC. */
interface MediaRecord {
  secret: string
  kernelLine: string
  ticket: string
}

export interface MediaAddresses {
  /** As the machine reaches this server. */
  serveUrl: string
  httpsUrl: string | undefined
  /** As its BMC does, the best first. */
  forBmc: string[]
}

const PATH = /^media\/([\da-f]{32})\/\w+\.iso$/
const UNTIL_SERVED = { everyMs: 20, limitMs: 30_000 }

const keyOf = (secret: string): string => sha256(secret)

/** The machine whose installer sent the request, or that has its address. Media, once inserted, is the only way. */
export function callerOf(fleet: Fleet, { request, clientAddress }: HttpExchange): Machine | undefined {
  const key = request.headers['x-metalman-media']
  if (key !== undefined) return fleet.findByMedia(sha256(String(key)))
  const machine = fleet.findByAddress(clientAddress)?.machine
  return machine?.status?.netboot?.media ? undefined : machine
}

async function makeRecord(store: Store, machine: Machine, addresses: MediaAddresses): Promise<MediaRecord> {
  const secret = randomBytes(16).toString('hex')
  const boot = installerBoot(machine, bootNicsOf(machine)[0], addresses.serveUrl)
  const { netboot, install } = machine.status ?? {}
  const isSealed = netboot?.purpose === 'install' && policyOf(machine, install?.tpmPolicy) === 'required'
  const ticket = formatFields({
    key: keyOf(secret),
    url: addresses.httpsUrl,
    ca: btoa((await ensureServerAuthority(store)).certificate),
    token: isSealed ? undefined : await liveToken(store, machine),
  })
  // Each loader names the two initrds in its own way.
  const kernelLine = `console=tty0 console=${boot.console} ${boot.arguments.replace(/^initrd=\S+ /, '')}`
  const record = { secret, kernelLine, ticket }
  await writeMediaRecord(store, machine, JSON.stringify(record))
  return record
}

async function storedRecord(store: Store, machine: Machine): Promise<MediaRecord | undefined> {
  const text = await readMediaRecord(store, machine)
  return text === undefined ? undefined : (JSON.parse(text) as MediaRecord)
}

export function mediaSource(
  store: Store,
  fleet: Fleet,
  addressesFor: (machine: Machine) => MediaAddresses,
): MediaSource {
  return {
    async prepare(machine) {
      const addresses = addressesFor(machine)
      const { secret } = (await storedRecord(store, machine)) ?? (await makeRecord(store, machine, addresses))
      const urls = addresses.forBmc.map((base) => `${base}/media/${secret}/${MEDIA_NAME}`)
      return { urls, media: sha256(keyOf(secret)) }
    },
    async whenServed({ media = '' }) {
      if (await poll(UNTIL_SERVED, () => fleet.findByMedia(media))) return
      throw new OperatorError('server-busy', 'this server has not heard from its store of the media that it made')
    },
  }
}

async function isoOf(root: string, { kernelLine, ticket }: MediaRecord): Promise<Iso> {
  const file = async (name: string): Promise<IsoFile> => {
    return { path: join(root, name), size: (await stat(join(root, name))).size }
  }
  const config = (name: string): Buffer =>
    Buffer.from(renderPackageTemplate(`media/${name}`, { Arguments: kernelLine }))
  const bios = await ifPresent(readFile(join(root, 'isolinux.bin')))
  const files = {
    ...(bios && { 'ldlinux.c32': await file('ldlinux.c32'), 'isolinux.cfg': config('isolinux.cfg.tmpl') }),
    slot: packCpio(new Map([['etc/metalman-media', Buffer.from(ticket)]])),
    vmlinuz: await file('vmlinuz'),
    initrd: await file('initrd'),
  }
  return assembleIso({ files, bios, efi: await file('efi.img'), grubConfig: config('grub.cfg.tmpl') })
}

export interface MediaRouteOptions {
  store: Store
  fleet: Fleet
  boot: Pick<BootService, 'imageRootOf'>
  report: Report
}

export function mediaRoute({ store, fleet, boot, report }: MediaRouteOptions): Route {
  /** One mount makes thousands of requests. Each has the events that it has yet to tell. */
  const mounts = new Map<string, { iso: Iso; untold: Set<string> }>()

  async function mountOf(machine: Machine, digest: string): Promise<ReturnType<typeof mounts.get>> {
    if (mounts.has(digest)) return mounts.get(digest)
    for (const other of mounts.keys()) if (!fleet.findByMedia(other)) mounts.delete(other)
    const [record, root] = [await storedRecord(store, machine), await boot.imageRootOf(machine)]
    if (!record || !root || sha256(keyOf(record.secret)) !== digest) return undefined
    const iso = await isoOf(root, record)
    if (!mounts.has(digest)) mounts.set(digest, { iso, untold: new Set(['media-fetched', 'media-loaded']) })
    return mounts.get(digest)
  }

  async function handle({ request, response, path, clientAddress: address }: HttpExchange): Promise<void> {
    if (request.method !== 'GET' && request.method !== 'HEAD')
      return sendText(response, 405, undefined, { Allow: 'GET, HEAD' })
    const digest = sha256(keyOf(PATH.exec(path)?.[1] ?? ''))
    const machine = fleet.findByMedia(digest)
    const mount = machine && (await mountOf(machine, digest))
    if (!mount) return sendText(response, 404)
    const { iso, untold } = mount
    const tell = (type: string, message: string): void => {
      if (untold.delete(type))
        report({ service: 'media', type, level: 'info', message, address, machine: machine.metadata.name })
    }
    tell('media-fetched', `its BMC has asked for the image, from ${address}`)
    const inInitrd = iso.middleOf('initrd')
    const read: Iso['read'] = async (target, position) => {
      await iso.read(target, position)
      if (position <= inInitrd && inInitrd < position + target.length)
        tell('media-loaded', 'the installer was read from the image')
    }
    await sendContent(response, { ...iso, read }, 'application/octet-stream', digest)
  }

  return [PATH, handle]
}
