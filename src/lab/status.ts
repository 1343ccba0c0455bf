import { existsSync } from 'node:fs'
import { serverArguments } from './daemons.ts'
import { runningProcess } from './processes.ts'
import { BMC_USERNAME, bmcUrl, type Lab, labFiles, type LabMachine, machineFiles } from './record.ts'

export interface ProcessStatus {
  running: boolean
  pid?: number
  log: string
}

export interface MachineStatus extends Pick<LabMachine, 'name' | 'mac' | 'address' | 'disks'> {
  power: 'On' | 'Off'
  /** In a lab with bonds. */
  secondMac?: string
  /** Of QEMU, while the machine is on. */
  pid?: number
  bmc: { url: string; username: string; passwordFile: string }
  consoleLog: string
}

export interface LabStatus extends Omit<Lab, 'machines'> {
  supervisor: ProcessStatus
  /** Absent if the lab was started without one. */
  server?: ProcessStatus
  /** For a `serve-pxe` of one's own. */
  serverArguments: string[]
  machines: MachineStatus[]
}

function processStatus(pidFile: string, log: string): ProcessStatus {
  const pid = runningProcess(pidFile)
  return { running: pid !== undefined, pid, log }
}

export function labStatus(stateDir: string, lab: Lab): LabStatus {
  const files = labFiles(stateDir)
  const machines = lab.machines.map((machine): MachineStatus => {
    const { name, mac, second, address, disks } = machine
    const { pid: pidFile, consoleLog, bmcPassword } = machineFiles(stateDir, name)
    const pid = runningProcess(pidFile)
    const bmc = { url: bmcUrl(machine), username: BMC_USERNAME, passwordFile: bmcPassword }
    return { name, power: pid ? 'On' : 'Off', pid, mac, secondMac: second?.mac, address, bmc, disks, consoleLog }
  })
  return {
    ...lab,
    supervisor: processStatus(files.supervisorPid, files.supervisorLog),
    server: existsSync(files.serverPid) ? processStatus(files.serverPid, files.serverLog) : undefined,
    serverArguments: serverArguments(lab),
    machines,
  }
}
