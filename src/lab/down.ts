import { rm } from 'node:fs/promises'
import type { Machine } from '../api/machine-schema.ts'
import { macsOf } from '../api/machine.ts'
import { operationSite } from '../api/operation.ts'
import type { Resource } from '../api/resource.ts'
import { forgetMachines } from '../inventory/delete.ts'
import { retryOnConflict } from '../store/modify.ts'
import { serverRecordName } from '../store/servers.ts'
import type { Store } from '../store/store.ts'
import { stopLacpSwitch } from './lacp-switch.ts'
import { disconnectHost } from './network.ts'
import { stopProcess } from './processes.ts'
import { type Lab, labFiles, machineFiles } from './record.ts'

/** A name or a site can pass to a real server, so only its NIC shows that a machine is the lab's. */
export async function machinesOfLab(store: Store, lab: Lab): Promise<Machine[]> {
  const macs = new Set(lab.machines.map(({ mac }) => mac))
  return (await store.list('Machine')).filter((machine) => macsOf(machine).some((mac) => macs.has(mac)))
}

async function forget(store: Store, lab: Lab): Promise<void> {
  const machines = await machinesOfLab(store, lab)
  const names = new Set<string | undefined>(machines.map(({ metadata }) => metadata.name))
  await retryOnConflict(async () => {
    const resources: Resource[] = (await store.list('MachineOperation')).filter(
      (operation) => names.has(operation.spec.machineRef) || operationSite(operation, undefined) === lab.site,
    )
    const server = await store.get('Server', serverRecordName(lab.site))
    if (server) resources.push(server)
    await store.commit(resources.map((resource) => ({ action: 'delete', resource })))
  })
  await forgetMachines(store, machines, {})
}

/** Removes whatever there is of the lab. Its record goes last, so that an interrupted removal can be repeated. */
export async function labDown(store: Store, stateDir: string, lab: Lab): Promise<void> {
  const files = labFiles(stateDir)
  const machines = lab.machines.map(({ name }) => machineFiles(stateDir, name))
  await stopProcess(files.serverPid)
  await stopProcess(files.supervisorPid)
  // Guests outlive a supervisor that was killed.
  await Promise.all(machines.map(({ pid }) => stopProcess(pid)))
  await stopLacpSwitch(stateDir)
  await disconnectHost(lab)
  if (lab.vlan) await disconnectHost(lab.vlan)
  await forget(store, lab)
  for (const { dir } of [...machines, files]) await rm(dir, { recursive: true, force: true })
}
