import type { LabStatus, ProcessStatus } from '../../lab/status.ts'
import { formatTable, printable } from './table.ts'

function describeProcess({ running, pid, log }: ProcessStatus): string {
  return `${running ? `running (pid ${pid})` : 'not running'}, log in ${log}`
}

export function formatLab(lab: LabStatus): string {
  const { architecture, firmware, cpus, memoryMiB, networkFirst } = lab.hardware
  const order = networkFirst ? 'network then disk' : 'disk then network'
  const ownServer = `none; start one with: metalman serve-pxe ${lab.serverArguments.join(' ')}`
  const facts = {
    site: lab.site,
    network: `${lab.subnet}; this host is ${lab.hostAddress} on ${lab.interface}`,
    hardware: `${architecture}, ${firmware}, ${cpus} CPU, ${memoryMiB} MiB, boots ${order}`,
    accelerator: lab.accelerator === 'kvm' ? 'kvm' : 'tcg (emulation, which is slow)',
    supervisor: describeProcess(lab.supervisor),
    'serve-pxe': lab.server ? describeProcess(lab.server) : ownServer,
  }
  const table = formatTable(
    ['NAME', 'POWER', 'MAC', 'ADDRESS', 'BMC', 'CONSOLE LOG'],
    lab.machines.map(({ name, power, mac, address, bmc, consoleLog }) => [
      name,
      power,
      mac,
      address,
      bmc.url,
      consoleLog,
    ]),
  )
  return [...Object.entries(facts).map(([name, text]) => name.padEnd(13) + printable(text)), '', table].join('\n')
}
