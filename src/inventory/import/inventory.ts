import { dirname } from 'node:path'
import { InputError } from '../../common/errors.ts'
import { sourceName } from '../../common/read-text.ts'
import { userPath, workingFolder } from '../../common/user-files.ts'
import type { Store } from '../../store/store.ts'
import { applyManifests } from '../apply.ts'
import { parseManifests } from '../manifest/read.ts'
import type { Written } from '../put.ts'
import { importMachines, type ImportOptions, resolveAutoMacs } from './import.ts'
import { refusal } from './limits.ts'
import type { readInventory } from './read.ts'

interface Options extends Omit<ImportOptions, 'baseDir'> {
  /** The machines are then to be installed. */
  provisions?: boolean
}

/** As `apply`, but only Machines, since an import starts nothing by itself. */
async function importManifests(
  store: Store,
  path: string,
  text: string,
  { warn, provisions, ...options }: Options,
): Promise<Written[]> {
  const { manifests, warnings } = await parseManifests(text, sourceName(path), userPath(dirname(path)))
  warnings.forEach((warning) => warn(warning))
  const other = manifests.find(({ resource, owner }) => resource.kind !== 'Machine' && !owner)
  if (other) {
    throw new InputError('invalid-inventory', `${other.place}: a ${other.resource.kind} is not imported`, {
      hint: 'use "metalman apply -f"',
    })
  }
  // An export that is imported into another store would otherwise wipe running servers.
  for (const { resource, place, hasRun } of provisions ? manifests : []) {
    if (!hasRun || (await store.get('Machine', resource.metadata.name))) continue
    throw new InputError(
      'invalid-inventory',
      `${place}: machine "${resource.metadata.name}" was installed, by its status`,
      {
        hint: 'import it without --provision, and run "metalman machine mark-installed"',
      },
    )
  }
  return applyManifests(store, manifests, options)
}

export async function importInventory(
  store: Store,
  path: string,
  inventory: Awaited<ReturnType<typeof readInventory>>,
  options: Options,
): Promise<Written[]> {
  if (typeof inventory === 'string') return importManifests(store, path, inventory, options)
  for (const note of inventory.notes) options.warn(note)
  if (inventory.entries.length === 0) throw refusal(sourceName(path), 'has no machines', 'list at least one')
  const all = { ...options, baseDir: workingFolder() }
  await resolveAutoMacs(store, inventory.entries, all)
  return importMachines(store, inventory.entries, all)
}
