import { textAt } from '../../bmc/redfish/body.ts'
import type { FoundBmc } from '../../inventory/scan/scan.ts'
import { formatTable } from './table.ts'

/** Without its login. */
export function describeFound({ address, url, machine, hardware, error, root }: FoundBmc): Record<string, unknown> {
  const { manufacturer = textAt(root, 'Vendor'), model, serial, power, nics } = hardware ?? {}
  return { address, url, machine, manufacturer, model, serial, power, nics, error }
}

export function formatScan(found: FoundBmc[]): string {
  const rows = found.map(({ url, machine, hardware, error, root }) => {
    const { manufacturer = textAt(root, 'Vendor'), model, serial, power, nics = [] } = hardware ?? {}
    return [url, machine, manufacturer, model, serial, power, error ?? nics.map(({ mac }) => mac).join(',')]
  })
  return formatTable(['BMC', 'MACHINE', 'VENDOR', 'MODEL', 'SERIAL', 'POWER', 'NICS'], rows)
}
