import type { Machine } from '../api/machine-schema.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { applyManifests } from '../inventory/apply.ts'
import type { Manifest } from '../inventory/manifest/read.ts'
import type { Store } from '../store/store.ts'
import { machinesToProvision, provisionAll } from './provision-all.ts'
import { operationWarnings } from './warnings.ts'

interface Applied {
  written: Awaited<ReturnType<typeof applyManifests>>
  /** Those that are to be installed, unless that has been done. */
  machines: Machine[]
  installs: MachineOperation[]
  /** Those of the manifests, and the installs. */
  operations: MachineOperation[]
  refusals: string[]
  warnings: string[]
}

export async function applyAndProvision(
  store: Store,
  manifests: Manifest[],
  { provision, dryRun, waits }: { provision: boolean; dryRun: boolean; waits: boolean },
): Promise<Applied> {
  const machines = await machinesToProvision(store, manifests, provision)
  const written = await applyManifests(store, manifests, { dryRun })
  const { operations: installs, refusals } = await provisionAll(store, dryRun ? [] : machines)
  const resources = [...written.map(({ resource }) => resource), ...installs]
  const operations = resources.filter((one) => one.kind === 'MachineOperation')
  const warnings = await operationWarnings(store, resources, { waits })
  return { written, machines, installs, operations, refusals, warnings }
}
