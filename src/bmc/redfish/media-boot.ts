// How each vendor is told to boot its virtual CD.
import { textAt } from './body.ts'
import { allowedValues, type BootResources, TARGET } from './boot-override.ts'
import { actionNamed, managerOf } from './media-slots.ts'
import type { RedfishSystem } from './refusals.ts'

const DELL_PROFILE =
  '<SystemConfiguration><Component FQDD="iDRAC.Embedded.1">' +
  '<Attribute Name="ServerBoot.1#BootOnce">Enabled</Attribute>' +
  '<Attribute Name="ServerBoot.1#FirstBootDevice">VCD-DVD</Attribute>' +
  '</Component></SystemConfiguration>'

/** Supermicro lists both, and on its x86 boards `Cd` is the physical drive. */
export function cdTarget(resources: BootResources): string {
  const [maker = '', model = ''] = ['Manufacturer', 'Model'].map((key) => textAt(resources.current.body, key))
  const isUsb = /supermicro/i.test(maker) && !model.startsWith('ARS-')
  return isUsb && allowedValues(resources, TARGET).includes('UsbCd') ? 'UsbCd' : 'Cd'
}

/** An iDRAC follows the standard override to its virtual CD only with firmware 6 and 7. False for any other BMC. */
export async function bootCdByProfile(system: RedfishSystem, { current }: BootResources): Promise<boolean> {
  if (!/^dell/i.test(textAt(current.body, 'Manufacturer') ?? '')) return false
  const manager = await managerOf(system, current.body)
  const target = actionNamed(manager, 'ImportSystemConfiguration')
  if (!target || /^[67]\./.test(textAt(manager, 'FirmwareVersion') ?? '')) return false
  await system.service.post(target, { ShareParameters: { Target: 'ALL' }, ImportBuffer: DELL_PROFILE })
  return true
}
