// The process that is the rack: it lives in the lab's network namespace, and runs the BMCs and their guests.
import { readFile } from 'node:fs/promises'
import { BEGINNING_OF_TIME, createAuthority, END_OF_TIME, issueCertificate } from '../common/certificates.ts'
import { OpenResources } from '../server/resources.ts'
import { serveConsole } from './console.ts'
import { startLacpSwitch, stopLacpSwitch } from './lacp-switch.ts'
import { buildSwitch } from './network.ts'
import { qemuHost } from './qemu/host.ts'
import { BMC_USERNAME, type Lab, type LabMachine, machineFiles, nicsOf, requireLab } from './record.ts'
import { consumeBootOverride } from './redfish/boot.ts'
import { type RedfishEmulator, startRedfishEmulator } from './redfish/emulator.ts'
import { findToolchain } from './requirements.ts'

interface Rack {
  stateDir: string
  lab: Lab
  resources: OpenResources
  log: (message: string) => void
}

async function tlsIdentity({ name, bmcAddress }: LabMachine): Promise<{ cert: string; key: string }> {
  const request = { commonName: `BMC of ${name}`, notBefore: BEGINNING_OF_TIME, notAfter: END_OF_TIME }
  const authority = await createAuthority({ ...request, commonName: 'metalman lab' })
  const leaf = await issueCertificate(authority, { ...request, usages: ['server'], altNames: [bmcAddress] })
  return { cert: leaf.certificate, key: leaf.key }
}

async function mount({ stateDir, lab, resources, log }: Rack, machine: LabMachine): Promise<void> {
  const { hardware, accelerator } = lab
  const files = machineFiles(stateDir, machine.name)
  const host = qemuHost({
    guest: { machine, hardware, accelerator, toolchain: findToolchain(hardware), variablesFile: files.variables },
    pidFile: files.pid,
    tpmFolder: hardware.tpm ? files.tpm : undefined,
    onSerial: resources.add(await serveConsole(files)).attach,
    overrideAtReboot: () => consumeBootOverride(bmc.state),
    media: () => bmc.state.media,
    log: (message) => log(`${machine.name}: ${message}`),
  })
  resources.add({ [Symbol.asyncDispose]: () => host.forceOff() })
  const bmc: RedfishEmulator = await startRedfishEmulator({
    host,
    address: machine.bmcAddress,
    port: 443,
    tls: await tlsIdentity(machine),
    credentials: { username: BMC_USERNAME, password: await readFile(files.bmcPassword, 'utf8') },
    description: {
      serial: machine.name,
      macs: nicsOf(machine).map(({ mac }) => mac),
      memoryGiB: hardware.memoryMiB / 1024,
      cpus: hardware.cpus,
      drives: machine.disks.map(({ serial, bytes }) => ({ serial, bytes })),
      bootMode: hardware.firmware === 'bios' ? 'Legacy' : 'UEFI',
    },
  })
  resources.add(bmc)
}

/** Must be called in a new network namespace. `hostPid` is a process in the host's. */
export async function startRack(stateDir: string, hostPid: number, log: Rack['log']): Promise<AsyncDisposable> {
  const rack = { stateDir, lab: await requireLab(stateDir), resources: new OpenResources(), log }
  try {
    await buildSwitch(rack.lab, hostPid)
    rack.resources.add({ [Symbol.asyncDispose]: () => stopLacpSwitch(stateDir) })
    if (rack.lab.vlan) await startLacpSwitch(stateDir, rack.lab, rack.lab.vlan.id)
    for (const machine of rack.lab.machines) await mount(rack, machine)
    return rack.resources
  } catch (error) {
    await rack.resources[Symbol.asyncDispose]()
    throw error
  }
}
