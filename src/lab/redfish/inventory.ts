import { jobQueueFields } from './bios.ts'
import { MEDIA } from './media.ts'
import { type Body, document, DONE, type Endpoints, family, link, ROOT, SYSTEM } from './messages.ts'
import type { EmulatorState } from './state.ts'
import { raidFields } from './volumes.ts'

const MANAGERS = `${ROOT}/Managers`
const UPDATES = `${ROOT}/UpdateService`
const NICS = `${SYSTEM}/EthernetInterfaces`
const STORAGE = `${SYSTEM}/Storage`
const SIMPLE_STORAGE = `${SYSTEM}/SimpleStorage`
const ENABLED = { Status: { State: 'Enabled', Health: 'OK' } }

export function inventoryFields({ behaviours, description }: EmulatorState): Body {
  return {
    Manufacturer: 'metalman',
    Model: 'Emulated server',
    SerialNumber: description.serial,
    BiosVersion: '1.0',
    SerialConsole: description.serialConsole,
    ProcessorSummary: { Count: description.cpus, Model: 'Emulated CPU' },
    MemorySummary: { TotalSystemMemoryGiB: description.memoryGiB },
    ...(behaviours.has('filler-values') && {
      Manufacturer: 'To be filled by O.E.M.',
      Model: null,
      SerialNumber: '   ',
    }),
    EthernetInterfaces: link(NICS),
    Storage: link(STORAGE),
    ...(behaviours.has('simple-storage-too') && { SimpleStorage: link(SIMPLE_STORAGE) }),
    Links: behaviours.has('no-managed-by') ? {} : { ManagedBy: [link(`${MANAGERS}/1`)] },
    ...ENABLED,
  }
}

function nicEndpoints({ behaviours, description, nics }: EmulatorState): Endpoints {
  const macs = behaviours.has('repeated-macs') ? [...description.macs, ...description.macs, ''] : description.macs
  const bodies: Record<string, Body> = {}
  if (behaviours.has('link-to-manager')) bodies.ToManager = { MACAddress: '02:00:00:00:0b:0c' }
  for (const [index, mac] of macs.entries()) {
    const nic = { MACAddress: mac.toUpperCase(), LinkStatus: 'LinkUp', SpeedMbps: 1000, ...ENABLED }
    const addresses = { DHCPv4: { DHCPEnabled: true }, IPv4StaticAddresses: [], StaticNameServers: [] }
    bodies[`NIC${index + 1}`] = { ...nic, ...addresses, ...nics.get(`${NICS}/NIC${index + 1}`) }
  }
  const endpoints = family(NICS, 'EthernetInterface.v1_6_0', bodies)
  for (const [path, endpoint] of Object.entries(endpoints)) {
    if (path !== NICS) endpoint.PATCH = ({ body }) => (nics.set(path, { ...nics.get(path), ...body }), DONE)
  }
  return endpoints
}

export function inventoryEndpoints(state: EmulatorState): Endpoints {
  const drives = state.description.drives.map(({ serial, bytes }, index) => ({
    path: `${STORAGE}/1/Drives/${index}`,
    body: { Name: `Disk ${index}`, Model: 'Emulated disk', SerialNumber: serial, CapacityBytes: bytes, ...ENABLED },
  }))
  const devices = drives.map(({ body: { SerialNumber: _serial, ...device } }) => device)
  return {
    ...family(MANAGERS, 'Manager.v1_10_0', {
      1: {
        ManagerType: 'BMC',
        FirmwareVersion: '1.00',
        VirtualMedia: link(MEDIA),
        ...jobQueueFields(state),
        ...ENABLED,
      },
    }),
    ...nicEndpoints(state),
    ...family(STORAGE, 'Storage.v1_9_0', { 1: { Drives: drives.map(({ path }) => link(path)), ...raidFields(state) } }),
    [UPDATES]: document('UpdateService.v1_8_0', () => ({ FirmwareInventory: link(`${UPDATES}/FirmwareInventory`) })),
    ...family(`${UPDATES}/FirmwareInventory`, 'SoftwareInventory.v1_2_0', {
      NIC: { Version: state.description.nicFirmware ?? '1.0' },
    }),
    ...Object.fromEntries(drives.map(({ path, body }) => [path, document('Drive.v1_9_0', () => body)])),
    ...family(SIMPLE_STORAGE, 'SimpleStorage.v1_3_0', { 1: { Devices: devices } }),
  }
}
