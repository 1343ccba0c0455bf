// Tells the firmware the URL for UEFI HTTP boot and, where there is no DHCP, its own address.
import type { BootNic } from '../../api/machine-schema.ts'
import { normalizeMac } from '../../api/names.ts'
import type { BootRequest } from '../bmc.ts'
import { stageHttpBootInBios } from './bios.ts'
import { fieldAt, linkAt, listAt, textAt } from './body.ts'
import { ENABLED, holderOf, MODE, TARGET, type BootResources } from './boot-override.ts'
import { getIfThere, patchFirstAccepted, readBack, unsupported, type RedfishSystem, type Resource } from './refusals.ts'
import type { RedfishBody, RedfishRefusal } from './service.ts'

const URI = 'HttpBootUri'
const OLD_URI_STAYS = 'the BMC keeps an earlier HTTP boot URL, which the firmware may prefer to the one from DHCP'

/** Returns notes. Fails, before the override is set, if the BMC takes the URL in no way. */
export async function prepareHttpBoot(
  system: RedfishSystem,
  resources: BootResources,
  { httpUri, nic }: BootRequest,
): Promise<string[]> {
  const standard = await writeUri(system, resources, httpUri)
  const ethernet = nic && (await findInterface(system, resources.current.body, nic.mac))
  // Also after the standard property took: firmware that has both may go by its attributes.
  const bios = await stageHttpBootInBios(system, resources.current.body, {
    uri: httpUri ?? '',
    nic,
    interfaceId: textAt(ethernet?.body, 'Id'),
  })
  if (httpUri && !standard.shown && bios.outcome !== 'set') {
    const hint = 'this BMC needs the URL from DHCP, or virtual media'
    throw unsupported(system, 'does not take a URL for HTTP boot', hint, bios.refusal ?? standard.refusal)
  }

  const notes = bios.pending ? ['HTTP boot is set in BIOS attributes, which the next boot applies'] : []
  if (!httpUri && (!standard.shown || bios.keepsOldUri)) notes.push(OLD_URI_STAYS)
  if (nic?.ipv4) {
    const onInterface = ethernet && holderOf(resources, URI) && (await writeAddress(system, ethernet, nic))
    if (!onInterface && !bios.hasAddress)
      notes.push(`the BMC does not take a static address for ${nic.mac}, so the firmware needs DHCP`)
  }
  return notes
}

/** Returns notes. */
export async function clearHttpUri(system: RedfishSystem, resources: BootResources): Promise<string[]> {
  return (await writeUri(system, resources, undefined)).shown ? [] : [OLD_URI_STAYS]
}

async function writeUri(
  system: RedfishSystem,
  resources: BootResources,
  uri: string | undefined,
): Promise<{ shown: boolean; refusal?: RedfishRefusal }> {
  const holder = holderOf(resources, URI)
  if (!holder) return { shown: !uri }
  // sushy-tools prints Python's None.
  const shows = (body: RedfishBody): boolean => (textAt(body, 'Boot', URI)?.replace(/^None$/, '') || undefined) === uri
  if (shows(holder.body)) return { shown: true }

  // Some BMCs need the whole override in every write, or reset what is left out; others refuse it unchanged.
  const override = Object.fromEntries([TARGET, ENABLED, MODE].map((key) => [key, textAt(holder.body, 'Boot', key)]))
  const forms = (uri ? [uri] : [null, '']).flatMap((value) => [{ ...override, [URI]: value }, { [URI]: value }])
  const refusal = await patchFirstAccepted(
    system,
    holder.path,
    forms.map((Boot) => ({ Boot })),
  )
  return refusal ? { shown: false, refusal } : { shown: shows(await readBack(system, holder.path, shows)) }
}

async function findInterface(system: RedfishSystem, body: RedfishBody, mac: string): Promise<Resource | undefined> {
  const collection = await getIfThere(system, linkAt(body, 'EthernetInterfaces'))
  for (const path of collection ? await system.service.members(collection.path) : []) {
    const ethernet = await getIfThere(system, path)
    const macs = ['MACAddress', 'PermanentMACAddress'].map((key) => normalizeMac(textAt(ethernet?.body, key) ?? ''))
    if (macs.includes(mac)) return ethernet
  }
  return undefined
}

/** Returns whether the address was read back. */
async function writeAddress(system: RedfishSystem, ethernet: Resource, nic: BootNic): Promise<boolean> {
  const { path } = (await getIfThere(system, linkAt(ethernet.body, '@Redfish.Settings', 'SettingsObject'))) ?? ethernet
  const address = {
    DHCPv4: { DHCPEnabled: false },
    IPv4StaticAddresses: [{ Address: nic.ipv4, SubnetMask: nic.subnetMask, Gateway: nic.gateway }],
  }
  const forms = nic.dns?.length ? [{ ...address, StaticNameServers: nic.dns }, address] : [address]
  if (await patchFirstAccepted(system, path, forms)) return false
  const shows = (body: RedfishBody): boolean =>
    fieldAt(body, 'DHCPv4', 'DHCPEnabled') !== true &&
    listAt(body, 'IPv4StaticAddresses').some((each) => textAt(each, 'Address') === nic.ipv4)
  return shows(await readBack(system, path, shows))
}
