import type { BootNic } from '../../api/machine-schema.ts'
import type { Hardware } from '../../bmc/bmc.ts'
import { formatBytes } from '../../images/wording.ts'
import { formatTable, printable } from './table.ts'

function linkOf({ linkUp }: Hardware['nics'][number]): string | undefined {
  if (linkUp === undefined) return undefined
  return linkUp ? 'up' : 'down'
}

function sizeOf(bytes: number | undefined): string | undefined {
  return bytes === undefined ? undefined : formatBytes(bytes)
}

function formatFacts(name: string, hardware: Hardware): string {
  const { cpu, firmware } = hardware
  const facts = Object.entries({
    Name: name,
    System: hardware.system,
    Manufacturer: hardware.manufacturer,
    Model: hardware.model,
    Serial: hardware.serial,
    SKU: hardware.sku,
    UUID: hardware.uuid,
    Power: hardware.power,
    'Reset types': hardware.resetTypes.join(', '),
    BIOS: firmware.bios,
    'BMC firmware': firmware.bmc,
    CPUs: [cpu.count, cpu.model].filter(Boolean).join(' x '),
    Memory: sizeOf(hardware.memoryBytes),
  })
  return facts.flatMap(([label, value]) => (value ? `${label}:`.padEnd(15) + printable(value) : [])).join('\n')
}

/** What the BMC does not tell is left out. */
export function formatHardware(name: string, hardware: Hardware): string {
  const nics = hardware.nics.map((nic) => [nic.mac, linkOf(nic), nic.speedMbps?.toString(), nic.name])
  const drives = hardware.drives.map((drive) => {
    return [drive.name, sizeOf(drive.bytes), drive.media, drive.protocol, drive.serial, drive.model]
  })
  return [
    formatFacts(name, hardware),
    nics.length > 0 && formatTable(['MAC', 'LINK', 'MBPS', 'CARD'], nics),
    drives.length > 0 && formatTable(['DRIVE', 'SIZE', 'MEDIA', 'PROTOCOL', 'SERIAL', 'MODEL'], drives),
    hardware.notes.map((note) => `note: ${printable(note)}`).join('\n'),
  ]
    .filter(Boolean)
    .join('\n\n')
}

/** The NICs that `--mac auto` found, each beside the address that it got. */
export function formatChosenCards(nics: Hardware['nics'], bootNics: BootNic[]): string {
  const rows = nics.map((nic, index) => [nic.mac, linkOf(nic), bootNics[index]?.ipv4, nic.name])
  return formatTable(['MAC', 'LINK', 'ADDRESS', 'CARD'], rows)
}
