import { dirname, resolve } from 'node:path'
import { InputError } from '../../common/errors.ts'
import { sourceName } from '../../common/read-text.ts'
import type { Store } from '../../store/store.ts'
import { applyManifests } from '../apply.ts'
import { parseManifests } from '../manifest/read.ts'
import { type Imported, importMachines, type ImportOptions } from './import.ts'
import type { readInventory } from './read.ts'

type Options = Omit<ImportOptions, 'baseDir'>

/** As `apply`, but only Machines, since an import never starts anything. */
async function importManifests(
  store: Store,
  path: string,
  text: string,
  { dryRun, warn }: Options,
): Promise<Imported[]> {
  const { manifests, warnings } = parseManifests(text, sourceName(path), resolve(dirname(path)))
  warnings.forEach((warning) => warn(warning))
  const other = manifests.find(({ resource }) => resource.kind !== 'Machine')
  if (other) {
    throw new InputError('invalid-inventory', `${other.place}: a ${other.resource.kind} is not imported`, {
      hint: 'use "metalman apply -f"',
    })
  }
  const before = new Map((await store.list('Machine')).map((machine) => [machine.metadata.name, machine]))
  const written = (await applyManifests(store, manifests, { dryRun })) as Imported[]
  return written.map((one) => ({ ...one, before: before.get(one.resource.metadata.name) }))
}

export function importInventory(
  store: Store,
  path: string,
  inventory: Awaited<ReturnType<typeof readInventory>>,
  options: Options,
): Promise<Imported[]> {
  if (typeof inventory === 'string') return importManifests(store, path, inventory, options)
  for (const note of inventory.notes) options.warn(note)
  return importMachines(store, inventory.entries, { ...options, baseDir: process.cwd() })
}
