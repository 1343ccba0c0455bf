import { InputError } from '../../common/errors.ts'
import { sourceName } from '../../common/read-text.ts'
import type { Store } from '../../store/store.ts'
import { applyManifests } from '../apply.ts'
import { parseManifests } from '../manifest/read.ts'
import type { Imported, ImportOptions } from './import.ts'

/** As `apply`, but only Machines, since an import never starts anything. */
export async function importManifests(
  store: Store,
  path: string,
  text: string,
  { dryRun, warn, baseDir }: Omit<ImportOptions, 'defaults'>,
): Promise<Imported[]> {
  const { manifests, warnings } = parseManifests(text, sourceName(path), baseDir)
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
