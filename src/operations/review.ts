// Looks at what a command is about to write: which machines it wipes, and whether their installs can work.
import { isDeepStrictEqual } from 'node:util'
import type { Machine } from '../api/machine-schema.ts'
import { specOf } from '../api/machine.ts'
import { isFinished, traitsOf } from '../api/operation.ts'
import type { MachineOperation } from '../api/operation-schema.ts'
import { keyOf, type Kind, type Resources } from '../api/resource.ts'
import { InputError, type OperatorError } from '../common/errors.ts'
import { asJson } from '../common/json.ts'
import { listByMessage, listProblems } from '../inventory/manifest/problems.ts'
import { machinesAfter, type Put } from '../inventory/put.ts'
import { guardWrites, type Store } from '../store/store.ts'
import { clusterWarnings } from './cluster-warnings.ts'
import { FaultFinder } from './faults.ts'
import { prospectsOf } from './provision.ts'

interface Intent {
  /** The machines that are to be installed, unless that has been done. */
  provisions?: (machine: Machine) => boolean
  /** All are to be wiped. */
  repaves?: boolean
}

/** The store as it will be after the puts. */
function withPuts(store: Store, puts: Put[]): Store {
  const pending = new Map(puts.map((put) => [`${put.wanted.kind} ${keyOf(put.wanted.metadata)}`, put]))
  async function get<K extends Kind>(kind: K, key: string): Promise<Resources[K] | undefined> {
    const put = pending.get(`${kind} ${key}`)
    return put ? ({ ...put.current, ...put.wanted } as Resources[K]) : store.get(kind, key)
  }
  return {
    ...guardWrites(store, () => undefined),
    get,
    commit: async (changes) => changes.map(({ resource }) => resource),
  }
}

function unwrittenBy({ metadata, status }: MachineOperation, machine: Machine | undefined): boolean {
  const target = status?.targets?.find(({ machineRef }) => machineRef === machine?.metadata.name)
  const { operationUid, writtenAt } = machine?.status?.install ?? {}
  return !isFinished({ status: target }) && !(writtenAt && operationUid === metadata.uid)
}

export class Review {
  /** With those that an install under way has yet to write. */
  wiped: Machine[] = []
  refusals: OperatorError[] = []
  warnings: string[] = []
  /** The store as it will be. It keeps nothing that is written to it. */
  preview: Store
  readonly #store: Store
  readonly #intent: Intent

  constructor(store: Store, intent: Intent = {}) {
    this.#store = store
    this.#intent = intent
    this.preview = withPuts(store, [])
  }

  /** For `PutOptions.review`. Fails with `not-installable`. */
  readonly check = async (written: Put[], bystanders: Put[]): Promise<void> => {
    const puts = [...written, ...bystanders]
    const machines = machinesAfter(puts)
    this.wiped = this.#intent.repaves ? machines : await this.#findWiped(written, machinesAfter(written))
    const wiped = new Set(this.wiped.map(({ metadata }) => metadata.name))
    const before = new Map(
      puts.flatMap(({ current }) => (current?.kind === 'Machine' ? [[current.metadata.name, current]] : [])),
    )
    this.preview = withPuts(this.#store, puts)
    const [next, present] = [new FaultFinder(this.preview), new FaultFinder(this.#store)]
    const found: Record<'errors' | 'warnings', [string, string][]> = { errors: [], warnings: [] }
    for (const machine of new Set([...machines, ...this.wiped])) {
      const { name } = machine.metadata
      const [current, isWiped] = [before.get(name), wiped.has(name)]
      if (!isWiped && isDeepStrictEqual(asJson(specOf(machine)), current && specOf(current))) continue
      const faults = await next.faultsOf(machine, { isWiped })
      // A fault that it had before must not stand in the way of another edit.
      const old = current && !isWiped && faults.length > 0 ? await present.faultsOf(current, { isWiped }) : []
      for (const { message, weight } of faults) {
        const isNew = !old.some((fault) => fault.message === message)
        const isFatal = isWiped ? weight !== 'doubtful' : weight === 'broken' && isNew
        found[isFatal ? 'errors' : 'warnings'].push([message, name])
      }
    }
    if (found.errors.length > 0) throw new InputError('not-installable', listProblems(listByMessage(found.errors)))
    this.warnings = [...listByMessage(found.warnings), ...(await clusterWarnings(this.#store, this.preview, puts))]
  }

  async #findWiped(puts: Put[], machines: Machine[]): Promise<Machine[]> {
    const wiped = new Map<string, Machine>()
    const asked = machines.filter((machine) => this.#intent.provisions?.(machine))
    const prospects = prospectsOf(asked.length > 0 ? await this.#store.list('MachineOperation') : [], asked)
    this.refusals = [...prospects.values()].flatMap((one) => (one.kind === 'refused' ? one.error : []))
    for (const machine of asked) {
      const prospect = prospects.get(machine.metadata.name)
      const isDue =
        prospect?.kind === 'under-way' ? unwrittenBy(prospect.operation, machine) : prospect?.kind === 'wipe'
      if (isDue) wiped.set(machine.metadata.name, machine)
    }
    const written = new Map(machines.map((machine) => [machine.metadata.name, machine]))
    for (const operation of puts.map(({ wanted, current }) => current ?? wanted)) {
      if (operation.kind !== 'MachineOperation' || !traitsOf(operation).isDestructive) continue
      if (!traitsOf(operation).needsNetboot && !operation.spec.parameters?.deleteVolumes) continue
      for (const { machineRef } of operation.status?.targets ?? []) {
        const machine = written.get(machineRef) ?? (await this.#store.get('Machine', machineRef))
        if (machine && unwrittenBy(operation, machine)) wiped.set(machineRef, machine)
      }
    }
    return [...wiped.values()]
  }
}
