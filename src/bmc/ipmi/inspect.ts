import type { Hardware } from '../bmc.ts'
import { isFiller } from '../filler.ts'
import { unlessDeclined } from './failure.ts'
import type { Ipmitool } from './ipmitool.ts'
import { parseFields } from './replies.ts'

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/

/** From the output of `fru print`, `mc info` and `mc guid`. */
export function describeHardware(outputs: { fru: string; controller: string; guid: string }): Omit<Hardware, 'notes'> {
  const first = (output: string, ...names: string[]): string | undefined => {
    const fields = parseFields(output)
    return names.map((name) => fields.get(name)).find((value) => value !== undefined && !isFiller(value))
  }
  const { fru, controller, guid } = outputs
  const uuid = first(guid, 'System GUID')?.toLowerCase()
  return {
    manufacturer: first(fru, 'Product Manufacturer', 'Board Mfg'),
    model: first(fru, 'Product Name', 'Board Product'),
    serial: first(fru, 'Product Serial', 'Chassis Serial', 'Board Serial'),
    sku: first(fru, 'Product Part Number'),
    uuid: uuid !== undefined && UUID.test(uuid) ? uuid : undefined,
    firmware: { bmc: first(controller, 'Firmware Revision') },
    cpu: {},
    resetTypes: [],
    nics: [],
    drives: [],
  }
}

export async function inspectHardware(tool: Ipmitool): Promise<Hardware> {
  const notes = ['IPMI lists no NICs, drives, CPUs or memory']
  const read = (what: string, ...command: string[]): Promise<string> =>
    unlessDeclined(tool.run(...command), (reason) => {
      notes.push(`no ${what}: ${reason}`)
      return ''
    })
  const outputs = {
    // Device 0 is the machine itself; the others are power supplies and the like, with serials of their own.
    fru: await read('FRU data', 'fru', 'print', '0'),
    controller: await read('firmware version', 'mc', 'info'),
    guid: await read('GUID', 'mc', 'guid'),
  }
  return { ...describeHardware(outputs), notes }
}
