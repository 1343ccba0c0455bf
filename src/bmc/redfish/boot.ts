import type { BootOverride, BootRequest } from '../bmc.ts'
import { textAt } from './body.ts'
import {
  allowedValues,
  allows,
  bootValue,
  ENABLED,
  holderOf,
  MODE,
  notApplied,
  readBootResources,
  readOverrideBack,
  TARGET,
  writeOverride,
  type BootResources,
  type Override,
} from './boot-override.ts'
import { clearHttpUri, prepareHttpBoot } from './http-boot.ts'
import { unsupported, type RedfishSystem, type Resource } from './refusals.ts'
import type { RedfishRefusal } from './service.ts'

const TARGETS = { pxe: 'Pxe', http: 'UefiHttp', disk: 'Hdd' } as const
const USE_BOOT_ORDER = "set the boot order in the machine's firmware instead"
const ONCE_ONLY = 'the BMC cannot keep a boot override, so it holds for the next boot only'

type DeviceRequest = BootRequest & { device: keyof typeof TARGETS }

export async function setBootDevice(system: RedfishSystem, request: BootRequest): Promise<BootOverride> {
  const { device } = request
  const resources = await readBootResources(system)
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
  const target = TARGETS[device]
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
  if (persistent === true && !kept) throw cannotPersist(system)
  if (persistent && !kept) notes.push(ONCE_ONLY)
  if (!persistent && kept) notes.push('the BMC keeps the override for every boot, although one was asked for')
  return { device, persistent: kept, notes }
}

/** Returns whether the override is persistent. */
async function confirmOverride(system: RedfishSystem, holder: Resource, wanted: Override): Promise<boolean> {
  const { target, enabled } = await readOverrideBack(
    system,
    holder,
    (shownTarget, shownEnabled) => shownTarget === wanted.target && shownEnabled === wanted.enabled,
  )
  if (target === wanted.target && (enabled === 'Once' || enabled === 'Continuous')) return enabled === 'Continuous'
  throw notApplied(system, `the boot target ${wanted.target}`, `${target ?? 'none'} (${enabled ?? 'not enabled'})`)
}

function cannotPersist(system: RedfishSystem, refusal?: RedfishRefusal): Error {
  const hint = `set it for the next boot only, or ${USE_BOOT_ORDER}`
  return unsupported(system, 'does not keep a boot override beyond the next boot', hint, refusal)
}

const isClear = (target: string | undefined, enabled: string | undefined): boolean =>
  enabled === 'Disabled' || target === 'None'

async function clearOverride(system: RedfishSystem, resources: BootResources): Promise<BootOverride> {
  const cleared: BootOverride = { device: 'none', persistent: false, notes: [] }
  const holder = holderOf(resources, TARGET)
  if (!holder) return cleared
  const showsNone = ({ body }: Resource): boolean =>
    isClear(textAt(body, 'Boot', TARGET), textAt(body, 'Boot', ENABLED))
  if (showsNone(holder) && showsNone(resources.current)) return cleared

  if (allows(resources, ENABLED, 'Disabled')) {
    const target = allows(resources, TARGET, 'None') ? 'None' : TARGETS.disk
    const mode = bootValue(resources, MODE)
    if (!(await writeOverride(system, holder, { target, enabled: 'Disabled', mode }))) {
      const shown = await readOverrideBack(system, holder, isClear)
      if (isClear(shown.target, shown.enabled)) return cleared
    }
  }
  const disk = await setOverride(system, resources, { device: 'disk', persistent: 'if-possible' })
  return { ...disk, notes: ['the BMC cannot clear the boot override, so it now points to the disk', ...disk.notes] }
}
