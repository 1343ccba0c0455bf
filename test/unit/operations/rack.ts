import { modify } from '../../../src/store/modify.ts'
import { openStore } from '../../../src/store/open.ts'
import { BMC_SECRET, bmcSpec } from '../../support/bmc.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { machine } from '../../support/machines.ts'

export const SITE = 'metalman.dev/site'

export function operation(name, spec, apiVersion = 'metalman.dev/v1alpha1'): any {
  return { apiVersion, kind: 'MachineOperation', metadata: { name }, spec: { operationKind: 'HostReboot', ...spec } }
}

/** Machines n1 and n2 without a site, and n3 in the site `lab`, all in rack `a`. */
export async function operationRack(bmcs = {}) {
  const dir = await tempDir()
  const stateDir = dir.join('state')
  const store = await openStore({ stateDir })
  const create = (...resources) => store.commit(resources.map((resource) => ({ action: 'create', resource })))
  const machines = ['n1', 'n2', 'n3'].map((name, index) => {
    const labels = { rack: 'a', ...(name === 'n3' && { [SITE]: 'lab' }) }
    return machine(name, { mac: `52:54:00:00:00:0${index}` }, bmcs[name] && { redfish: bmcSpec(bmcs[name]) }, {
      labels,
    })
  })
  await create(BMC_SECRET, ...machines)
  return {
    dir,
    stateDir,
    store,
    create,
    cli: (line: string, options = {}) => metalmanIn(stateDir)(line.split(' '), options),
    setStatus: (kind, key, status) => modify(store, { kind, key, part: 'status' }, (one) => void (one.status = status)),
    async [Symbol.asyncDispose]() {
      await store[Symbol.asyncDispose]()
      await dir[Symbol.asyncDispose]()
    },
  }
}
