// A BMC's address from a table, which may have its port in a column of its own.
import { isIPv6 } from 'node:net'
import { IPMI_PORT } from '../../api/bmc-address.ts'
import { quoted } from '../../api/names.ts'

/** In a cabling plan "iLO Port" is the port of a switch, which has a name or a low number. */
export function isNetworkPort(text: string): boolean {
  return /^\d{3,}(?:[.,]0+)?$/.test(text) && Number.parseInt(text) > 128
}

/** EKS Anywhere's `bmc_port` is IPMI's. Where a heading does not tell, the usual numbers do. */
function isIpmi(port: string, heading: string): boolean {
  return port.startsWith(String(IPMI_PORT)) || (!port.endsWith('443') && /ipmi|^bmc_port$/i.test(heading))
}

export function bmcAddressOf(
  written: string,
  port: { text: string; heading: string } | undefined,
  onFault: (fault: string) => void,
): string {
  // An IPAM gives every address with its prefix length.
  const address = written.replace(/^([\da-f:.]+)\/\d{1,3}$/i, '$1')
  const digits = port?.text.replace(/[.,]0{1,9}$/, '') ?? '0'
  if (!port || digits === '0') return address
  const [, scheme, host = '', own, path = ''] =
    /^([\w+-]+:\/\/)?(\[[^\]]*\]|[^:/]*)(?::(\d+))?(.*)$/s.exec(isIPv6(address) ? `[${address}]` : address) ?? []
  if (!/^\d{1,5}$/.test(digits)) onFault(`the BMC's port ${quoted(port.text)} is not a number`)
  else if (own && own !== digits) onFault(`the BMC's address has port ${own}, but its port column says ${digits}`)
  return `${scheme ?? (isIpmi(digits, port.heading) ? 'ipmi://' : 'https://')}${host}:${digits}${path}`
}
