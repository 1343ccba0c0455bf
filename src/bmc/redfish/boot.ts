import { OperatorError } from '../../common/errors.ts'
import type { BootOverride, BootRequest } from '../bmc.ts'
import { textAt } from './body.ts'
import {
  allowedValues,
  allows,
  type BootResources,
  bootValue,
  ENABLED,
  holderOf,
  MODE,
  type Override,
  readBootResources,
  readOverrideBack,
  type Shown,
  shownIn,
  TARGET,
  writeOverride,
} from './boot-override.ts'
import { clearHttpUri, prepareHttpBoot } from './http-boot.ts'
import { bootCdByProfile, cdTarget } from './media-boot.ts'
import { patchFirstAccepted, type RedfishSystem, type Resource, unsupported } from './refusals.ts'
import type { RedfishRefusal } from './service.ts'

const TARGETS = { pxe: 'Pxe', http: 'UefiHttp', cd: 'Cd', disk: 'Hdd' } as const
const USE_BOOT_ORDER = "set the boot order in the machine's firmware instead"
const ONCE_ONLY = 'the BMC cannot keep a boot override, so it holds for the next boot only'

type DeviceRequest = BootRequest & { device: keyof typeof TARGETS }

export async function setBootDevice(system: RedfishSystem, request: BootRequest): Promise<BootOverride> {
  const { device } = request
  const resources = await readBootResources(system)
  if (device === 'cd' && (await bootCdByProfile(system, resources))) return { device, persistent: false, notes: [] }
  // First, as a BMC may reset the override's properties on any write that leaves them out.
  const notes = device === 'http' ? [] : await clearHttpUri(system, resources)
  const result =
    device === 'none'
      ? await clearOverride(system, resources)
      : await setOverride(system, resources, { ...request, device })
  return { ...result, notes: [...result.notes, ...notes] }
}

async function setOverride(
  system: RedfishSystem,
  resources: BootResources,
  request: DeviceRequest,
): Promise<BootOverride> {
  const { device, persistent } = request
  const target = device === 'cd' ? cdTarget(resources) : TARGETS[device]
  const holder = holderOf(resources, TARGET)
  if (!holder) throw unsupported(system, `has no boot override on ${system.path}`, USE_BOOT_ORDER)
  if (!allows(resources, TARGET, target)) {
    const offer = allowedValues(resources, TARGET).join(', ')
    throw unsupported(system, `does not offer the boot target ${target}, only ${offer}`, USE_BOOT_ORDER)
  }
  const keep = persistent !== false && allows(resources, ENABLED, 'Continuous')
  if (persistent === true && !keep) throw cannotPersist(system)

  const notes: string[] = []
  const override: Override = { target, enabled: keep ? 'Continuous' : 'Once', mode: bootValue(resources, MODE) }
  const hasMode = override.mode !== undefined || allowedValues(resources, MODE).length > 0
  if (request.mode && hasMode) override.mode = request.mode
  if (device === 'http') {
    if (override.mode === 'Legacy') notes.push("the override's mode changes from Legacy to UEFI, which HTTP boot needs")
    if (override.mode || allowedValues(resources, MODE).includes('UEFI')) override.mode = 'UEFI'
    notes.push(...(await prepareHttpBoot(system, resources, request)))
  }

  let refusal = await writeOverride(system, holder, override)
  if (refusal && keep) {
    if (persistent === true) throw cannotPersist(system, refusal)
    override.enabled = 'Once'
    refusal = await writeOverride(system, holder, override)
  }
  if (refusal) throw unsupported(system, `does not take the boot target ${target}`, USE_BOOT_ORDER, refusal)

  const kept = await confirmOverride(system, holder, override)
  notes.push(...(await confirmMode(system, holder, override)))
  if (persistent === true && !kept) throw cannotPersist(system)
  if (persistent && !kept) notes.push(ONCE_ONLY)
  if (!persistent && kept) notes.push('the BMC keeps the override for every boot, although one was asked for')
  return { device, persistent: kept, notes }
}

/** Some BMCs flip the mode whenever the target is written, and keep one that is written by itself. */
async function confirmMode(system: RedfishSystem, { path }: Resource, { mode }: Override): Promise<string[]> {
  const other = async (): Promise<string | undefined> => {
    const shown = mode && textAt(await system.service.get(path), 'Boot', MODE)
    return shown === mode ? undefined : shown
  }
  if (!(await other())) return []
  await patchFirstAccepted(system, path, [{ Boot: { [MODE]: mode } }])
  const shown = await other()
  return shown ? [`the BMC keeps the boot mode ${shown}, although ${mode} was asked for`] : []
}

/** Returns whether the override is persistent. */
async function confirmOverride(system: RedfishSystem, holder: Resource, wanted: Override): Promise<boolean> {
  const { target, enabled } = await readOverrideBack(
    system,
    holder,
    (shown) => shown.target === wanted.target && shown.enabled === wanted.enabled,
  )
  if (target === wanted.target && (enabled === 'Once' || enabled === 'Continuous')) return enabled === 'Continuous'
  const fault = `accepted the boot target ${wanted.target} but shows ${target ?? 'none'} (${enabled ?? 'not enabled'})`
  throw new OperatorError('bmc-refused', `${system.service.connection.label} ${fault}`, {
    hint: 'power the machine off and try again',
  })
}

function cannotPersist(system: RedfishSystem, refusal?: RedfishRefusal): Error {
  const hint = `set it for the next boot only, or ${USE_BOOT_ORDER}`
  return unsupported(system, 'does not keep a boot override beyond the next boot', hint, refusal)
}

const isClear = ({ target, enabled }: Shown): boolean => enabled === 'Disabled' || target === 'None'

async function clearOverride(system: RedfishSystem, resources: BootResources): Promise<BootOverride> {
  const cleared: BootOverride = { device: 'none', persistent: false, notes: [] }
  const holder = holderOf(resources, TARGET)
  if (!holder) return cleared
  if (isClear(shownIn(holder.body)) && isClear(shownIn(resources.current.body))) return cleared

  if (allows(resources, ENABLED, 'Disabled')) {
    const target = allows(resources, TARGET, 'None') ? 'None' : TARGETS.disk
    const mode = bootValue(resources, MODE)
    const refusal = await writeOverride(system, holder, { target, enabled: 'Disabled', mode })
    if (!refusal && isClear(await readOverrideBack(system, holder, isClear))) return cleared
  }
  const disk = await setOverride(system, resources, { device: 'disk', persistent: 'if-possible' })
  return { ...disk, notes: ['the BMC cannot clear the boot override, so it now points to the disk', ...disk.notes] }
}
