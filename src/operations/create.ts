import { randomBytes } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import { requireUnlocked } from '../api/identity.ts'
import type { Machine } from '../api/machine-schema.ts'
import { quoted } from '../api/names.ts'
import { fixedTargets, isFinished, traitsOf } from '../api/operation.ts'
import { type MachineOperation, operationManifest } from '../api/operation-schema.ts'
import { API_VERSION, SITE_LABEL, siteOf } from '../api/resource.ts'
import { type LabelSelector, toLabelSelector } from '../api/selector.ts'
import { hasCode, InputError } from '../common/errors.ts'
import { asJson } from '../common/json.ts'
import { formatPath } from '../common/yaml-documents.ts'
import { selectMachines, type Target } from '../inventory/select.ts'
import { validate } from '../inventory/validate.ts'
import type { Store } from '../store/store.ts'
import { describeSite } from './warnings.ts'

type Spec = MachineOperation['spec']

export interface OperationRequest {
  kind: Spec['operationKind']
  /** One name, or a selector. */
  target: Target
  /** Needed only when the selector matches in several sites. */
  site?: string
  /** Made up from the kind and the machine if left out. */
  name?: string
  parameters?: Spec['parameters']
  pace?: Spec['pace']
  ttlMs?: number
}

export interface OperationPlan {
  operation: MachineOperation
  /** Those that it covers now; except for an install, the server fixes the list when it first sees the operation. */
  machines: Machine[]
}

const FLAG_OF_FIELD: Record<string, string> = {
  'metadata.name': '--name',
  'spec.parameters.gracePeriod': '--grace',
  'spec.parameters.disks': '--disk',
  'spec.ttlSecondsAfterFinished': '--ttl',
}

function generateName(kind: string, machine = ''): string {
  const action = kind.replace(/^Host/, '').replace(/\B[A-Z]/g, '-$&')
  const host = machine.slice(0, 30).replace(/[.-]+$/, '')
  return [action.toLowerCase(), host, randomBytes(4).toString('hex')].filter(Boolean).join('-')
}

async function machinesOfOneSite(store: Store, { target, site }: OperationRequest): Promise<[Machine[], string]> {
  const matching = await selectMachines(store, target)
  const sites = [...new Set(matching.map(siteOf))].sort()
  const subject = quoted(target.selector ?? target.names[0])
  const hint = `choose with --site ${sites.map(quoted).join(' or ')}`
  if (site === undefined && sites.length > 1) {
    throw new InputError('several-sites', `${subject} matches in several sites, and an operation covers one`, { hint })
  }
  const chosen = site ?? sites[0] ?? ''
  const machines = matching.filter((machine) => siteOf(machine) === chosen)
  if (machines.length > 0) return [machines, chosen]
  throw new InputError('no-such-machine', `${subject} matches nothing in ${describeSite(chosen)}`, { hint })
}

function pinned(selector: LabelSelector, site: string): LabelSelector {
  return site === '' ? selector : { ...selector, matchLabels: { ...selector.matchLabels, [SITE_LABEL]: site } }
}

/** Checks the request and changes nothing, so that the caller can ask for confirmation. */
export async function planOperation(store: Store, request: OperationRequest): Promise<OperationPlan> {
  const { kind, target, parameters, pace, ttlMs } = request
  if (target.names.length > 1) throw new InputError('bad-target', 'name one machine, or give -l SELECTOR for several')
  const [machines, site] = await machinesOfOneSite(store, request)
  machines.forEach(requireUnlocked)
  const [machineRef] = target.names
  const spec: Spec = {
    operationKind: kind,
    ...(target.selector === undefined
      ? { machineRef }
      : { machineSelector: pinned(toLabelSelector(target.selector), site) }),
    ...(parameters && { parameters }),
    ...(pace && { pace }),
    ...(ttlMs !== undefined && { ttlSecondsAfterFinished: Math.ceil(ttlMs / 1000) }),
  }
  const metadata = { name: request.name ?? generateName(kind, machineRef) }
  const manifest = { apiVersion: API_VERSION, kind: 'MachineOperation', metadata, spec }
  const { resource, problems } = validate<MachineOperation>(operationManifest, manifest, '.')
  if (resource && traitsOf(resource).isDestructive) resource.status = fixedTargets(machines, site)
  if (resource) return { operation: resource, machines }
  const faults = problems.map(
    ({ path, message }) => `${FLAG_OF_FIELD[formatPath(path)] ?? formatPath(path)}: ${message}`,
  )
  throw new InputError('invalid-operation', faults.join('\n'))
}

/** The unfinished operation that the same request made before, which a repeated wait is to follow. */
export async function findRepeated(
  store: Store,
  { spec }: MachineOperation,
  { name }: Pick<OperationRequest, 'name'>,
): Promise<MachineOperation | undefined> {
  // How long the record is kept is no part of the work, and an earlier release's repave has no such time.
  const workOf = (one: Spec): unknown => asJson({ ...one, ttlSecondsAfterFinished: undefined })
  const isSame = (other: MachineOperation): boolean =>
    isDeepStrictEqual(workOf(other.spec), workOf(spec)) && (name ?? other.metadata.name) === other.metadata.name
  return (await store.list('MachineOperation')).find((other) => !isFinished(other) && isSame(other))
}

/** Stores the operation, for the site's server to carry out. */
export async function createOperation(
  store: Store,
  operation: MachineOperation,
  options: { dryRun?: boolean } = {},
): Promise<MachineOperation> {
  try {
    const [stored] = await store.commit([{ action: 'create', resource: operation }], options)
    return stored as MachineOperation
  } catch (error) {
    if (!hasCode(error, 'already-exists')) throw error
    const { name } = operation.metadata
    throw new InputError('already-exists', `operation "${name}" already exists`, {
      hint: `choose another name, or follow that one with "metalman operation wait ${name}"`,
      cause: error,
    })
  }
}
