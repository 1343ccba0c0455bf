// What our installer asks and tells; see docs/installer-protocol.md.
import { posix } from 'node:path'
import { armedInstall } from '../../api/install.ts'
import type { ReportedDisk, ReportedHardware } from '../../api/install-status.ts'
import { bmcOf, kernelArgumentsOf, macsOf } from '../../api/machine.ts'
import { isFiller } from '../../bmc/filler.ts'
import { OperatorError } from '../../common/errors.ts'
import { firstBootFiles } from '../../first-boot/first-boot.ts'
import { nodeConfiguration } from '../../first-boot/node/index.ts'
import { contentsOf } from '../../images/systems/contents.ts'
import { liveIgnition } from '../../images/systems/live.ts'
import { hasSystem, systemFile } from '../../images/systems/system-file.ts'
import { sendFile, sendText } from '../../net/http/send.ts'
import { ensureServerAuthority } from '../../store/server-authority.ts'
import { chooseDisk } from '../disk-rule.ts'
import { checkFitness } from '../fitness.ts'
import { markOf, requireUninstalled } from '../marks.ts'
import type { Note } from '../state.ts'
import { type Installing, reportKeyOf } from '../tokens.ts'
import { pinnedKey, policyOf } from '../tpm/policy.ts'
import { formatFields, numberIn, parseFields, parseHardware, parseInstalls } from '../wire.ts'
import { type InstallExchange, type InstallRoute, refuse } from './context.ts'

function awaitsInstaller({ machine }: Installing): boolean {
  return armedInstall(machine) !== undefined && !machine.status?.install?.foreignInstaller
}

async function configFiles(exchange: InstallExchange): Promise<Record<string, string>> {
  const { store, machine, install, token, serveUrl, httpsUrl, serverAddress, apiServerUrl } = exchange
  const { join, operationUid } = install
  const reportUrl = `${serveUrl(serverAddress)}/install/first-boot?key=${reportKeyOf(token)}`
  const server = {
    url: httpsUrl(serverAddress) ?? '',
    certificate: (await ensureServerAuthority(store)).certificate,
    token,
  }
  const node = join && (await nodeConfiguration(store, machine, { join, install: operationUid, server, apiServerUrl }))
  return firstBootFiles(store, machine, { ...install, ...node, instanceId: operationUid, reportUrl })
}

/** The ticket went to an address, and an address can pass to another server. */
function requireOwnNic({ machine }: Installing, { nics }: ReportedHardware): void {
  const own = new Set(macsOf(machine))
  if (nics.length === 0 || nics.some(({ mac }) => own.has(mac))) return
  throw new OperatorError(
    'wrong-machine',
    `the installer runs on another server, whose first card is ${nics[0]?.mac}`,
    {
      hint: "find out why that server has this machine's address",
    },
  )
}

/** A NIC can be moved to another server. One of the two may change with a firmware update, but not both. */
function requireSameBoard({ machine, target }: Installing, found: ReportedHardware): void {
  const known = (['serial', 'uuid'] as const).filter((field) =>
    [target.hardware?.[field], found[field]].every((value) => value && !isFiller(value)),
  )
  const [field] = known
  if (!field || known.some((one) => target.hardware?.[one] === found[one])) return
  const { name } = machine.metadata
  const message = `the installer runs on a server whose ${field} is ${found[field]}, not ${target.hardware?.[field]}`
  const way = bmcOf(machine) ? `run "metalman machine vouch ${name}"` : 'delete the machine, register it again'
  throw new OperatorError('wrong-machine', message, { hint: `if you changed its board, ${way}, and ask again` })
}

/** Names such as sda change between boots, and a second attempt must not cost a second disk. */
function requireSameDisk({ machine, install }: Installing, chosen: ReportedDisk): void {
  const begun = machine.status?.hardware?.disks.find(({ name }) => `/dev/${name}` === install.disk)
  if (!begun || (begun.serial === chosen.serial && begun.wwn === chosen.wwn && begun.bytes === chosen.bytes)) return
  const [before, now] = [begun, chosen].map(({ serial, wwn, name }) => serial ?? wwn ?? name)
  throw new OperatorError(
    'disk-changed',
    `an earlier attempt began on disk ${before}, and this one would take ${now}`,
    {
      hint: 'choose the disk by serial or wwn',
    },
  )
}

export async function sendSystemFile(exchange: InstallExchange, name: string): Promise<void> {
  const { response, cacheDir, install, log } = exchange
  const file = await systemFile(cacheDir, install.system.id, name)
  if (file) {
    await sendFile(response, file, 'application/octet-stream')
    return
  }
  if (await hasSystem(cacheDir, install.system.id)) return sendText(response, 404)
  const message = `${install.image} is not in this server's cache; the installer waits while it is fetched again`
  log('cache-lost', 'warn', message)
  sendText(response, 503, `${message}\n`)
}

/** Once a disk is chosen the token has its holder. An installer that starts over waits for the next attempt. */
export function awaitsTicket(installing: Installing): boolean {
  return awaitsInstaller(installing) && installing.install.stage !== 'Writing'
}

export async function noteInstallerStarted({ install, tell, log }: InstallExchange): Promise<void> {
  // Asking again is no sign of progress, and costs no write.
  if (install.stage === 'Netbooting') await tell({ type: 'installer-started' })
  log('ticket', 'info', 'the installer has started')
}

export const ticket: InstallRoute = {
  methods: ['GET'],
  caller: 'address',
  isOpen: awaitsTicket,
  async handle(exchange) {
    const { store, response, query, machine, install, operation, token, httpsUrl, serverAddress, log } = exchange
    const policy = policyOf(machine, install.tpmPolicy)
    const isSealed = policy !== 'off' && query.has('tpm') && install.system.method === 'image'
    if (policy === 'required' && !isSealed) {
      log('tpm-missing', 'error', 'an installer without a usable TPM 2.0 asked, and the machine must use one')
      return sendText(response, 403, 'this machine must use its TPM 2.0, and none was found\n')
    }
    const { certificate } = await ensureServerAuthority(store)
    if (!isSealed) await noteInstallerStarted(exchange)
    const access = isSealed ? { tpm: 1, 'tpm-key': pinnedKey(machine) ?? machine.spec.tpm?.key } : { token }
    const time = Math.round(Date.now() / 1000)
    const fields = { time, url: httpsUrl(serverAddress), ...access, ca: btoa(certificate) }
    sendText(response, 200, formatFields({ ...fields, first: operation.spec.firstInstall ? 1 : undefined }))
  },
}

export const plan: InstallRoute = {
  methods: ['POST'],
  caller: 'token',
  isOpen: awaitsInstaller,
  async handle(exchange) {
    const { response, machine, install, body, tell, log } = exchange
    const { system, provisioner } = install
    const hardware = parseHardware(body)
    const noteHardware: Note = (_install, status) => (status.hardware = hardware)
    let disk: string
    try {
      if (!hardware) throw new OperatorError('bad-hardware-report', "the installer's list of disks cannot be read")
      requireOwnNic(exchange, hardware)
      requireSameBoard(exchange, hardware)
      // `install.disk` is a name in the stored list, so once it is set the two change only together.
      if (!install.disk) await tell({ type: 'heard' }, noteHardware)
      requireUninstalled(exchange, parseInstalls(body))
      const chosen = chooseDisk(hardware.disks, install.diskRule, system.minimumDiskBytes)
      requireSameDisk(exchange, chosen)
      const contents = await contentsOf(exchange.cacheDir, system)
      for (const doubt of checkFitness({ ...exchange, hardware, disk: chosen, contents }))
        log('may-not-boot', 'warn', doubt)
      disk = `/dev/${chosen.name}`
      // A config that cannot be made must not cost the disk its contents.
      await configFiles(exchange)
    } catch (error) {
      return refuse(exchange, error)
    }
    if (!(await tell({ type: 'disk-chosen', disk }, noteHardware))) return sendText(response, 404)
    log('plan', 'info', `writing ${install.image} to ${disk} of ${machine.metadata.name}`)
    const { method, version, minimumDiskBytes: bytes } = system
    const kernel = kernelArgumentsOf(machine).join(' ') || undefined
    sendText(response, 200, formatFields({ disk, method, provisioner, bytes, version, kernel, mark: markOf(exchange) }))
  },
}

export const layout: InstallRoute = {
  methods: ['GET'],
  caller: 'token',
  isOpen: awaitsInstaller,
  handle: (exchange) => sendSystemFile(exchange, 'layout'),
}

export const files: InstallRoute = {
  methods: ['GET', 'HEAD'],
  caller: 'address',
  isOpen: awaitsInstaller,
  handle: (exchange) => sendSystemFile(exchange, exchange.path.replace('install/files/', '')),
}

/** Makes a system's own live media run our installer. It holds no secret. */
export const liveConfig: InstallRoute = {
  methods: ['GET', 'HEAD'],
  caller: 'address',
  isOpen: awaitsInstaller,
  handle: async ({ response }) => sendText(response, 200, liveIgnition(), { 'Content-Type': 'application/json' }),
}

export const config: InstallRoute = {
  methods: ['GET'],
  caller: 'token',
  isOpen: awaitsInstaller,
  async handle(exchange) {
    const { response, path, log } = exchange
    const name = posix.basename(path)
    const all = await configFiles(exchange).catch((error: unknown) => refuse(exchange, error))
    if (!all) return
    if (!Object.hasOwn(all, name)) return sendText(response, 404)
    log('config', 'info', `sent ${name}`)
    sendText(response, 200, all[name])
  },
}

export const progress: InstallRoute = {
  methods: ['POST'],
  caller: 'token',
  // The answer to `written` may be lost, and the installer then says it again.
  isOpen: (installing) => awaitsInstaller(installing) || installing.install.writtenAt !== undefined,
  async handle({ response, body, install, tell, log }) {
    const fields = parseFields(body.split('\n'))
    const [stage, message] = [fields.get('stage'), fields.get('message')]
    const [done, total] = [numberIn(fields, 'done'), numberIn(fields, 'total')]
    if (stage !== 'writing' && stage !== 'written' && stage !== 'failed') return sendText(response, 400)
    if (stage === 'written') {
      if (!install.writtenAt && !(await tell({ type: 'written' }))) return sendText(response, 409)
    } else {
      const progress = done !== undefined && total !== undefined ? { done, total } : undefined
      await tell({ type: 'progressed', message, progress })
    }
    if (stage === 'failed') {
      const cause = `the installer failed: ${message ?? 'no cause given'}`
      await tell({ type: 'faulted', fault: { code: 'installer-failed', message: cause, final: false } })
    }
    log(stage, stage === 'failed' ? 'error' : stage === 'written' ? 'info' : 'debug', message ?? stage)
    sendText(response, 200, 'ok\n')
  },
}
