import type { Machine } from '../api/machine-schema.ts'
import { quoted } from '../api/names.ts'
import { siteOf } from '../api/resource.ts'
import { parseSelector } from '../api/selector.ts'
import { InputError } from '../common/errors.ts'
import { nameHint } from '../store/name-hint.ts'
import type { Store } from '../store/store.ts'

/** Which machines a command is about: names or a label selector. */
export interface Target {
  names: string[]
  selector?: string
}

export async function listMachines(store: Store, filter: { selector?: string; site?: string }): Promise<Machine[]> {
  const matches = filter.selector === undefined ? () => true : parseSelector(filter.selector)
  const inSite = (machine: Machine): boolean => filter.site === undefined || siteOf(machine) === filter.site
  return (await store.list('Machine')).filter((machine) => matches(machine.metadata.labels) && inSite(machine))
}

export async function requireMachine(store: Store, name: string): Promise<Machine> {
  const machine = await store.get('Machine', name)
  if (machine) return machine
  const hint = await nameHint(store, 'Machine', name, 'see "metalman machine list"')
  throw new InputError('no-such-machine', `there is no machine ${quoted(name)}`, { hint })
}

/** At least one machine: a name that is unknown, or a selector that matches nothing, is an InputError. */
export async function selectMachines(store: Store, { names, selector }: Target): Promise<Machine[]> {
  if (names.length > 0 === (selector !== undefined)) {
    throw new InputError('bad-target', `name a machine or give -l SELECTOR${names.length > 0 ? ', not both' : ''}`)
  }
  if (selector === undefined) return Promise.all([...new Set(names)].map((name) => requireMachine(store, name)))
  const machines = await listMachines(store, { selector })
  if (machines.length > 0) return machines
  throw new InputError('no-such-machine', `no machine matches ${quoted(selector)}`, {
    hint: 'see "metalman machine list --wide" for their labels',
  })
}

/** As `selectMachines`, but `onMissing` gets the error of each name or selector, and may let it pass. */
export async function selectPresent(
  store: Store,
  target: Target,
  onMissing: (error: unknown) => undefined,
): Promise<Machine[]> {
  const isByName = target.names.length > 0 && target.selector === undefined
  const parts = isByName ? [...new Set(target.names)].map((name) => ({ names: [name] })) : [target]
  const found = await Promise.all(parts.map((part) => selectMachines(store, part).catch(onMissing)))
  return found.flatMap((machines) => machines ?? [])
}
