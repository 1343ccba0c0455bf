import { OperatorError } from '../../common/errors.ts'
import { linkAt, objectAt, textAt } from './body.ts'
import { RedfishRefusal, type RedfishBody, type RedfishService } from './service.ts'

export interface SystemChoice {
  /** From the BMC's address. */
  path?: string
  /** The manifest's deviceID. */
  id?: string
}

// Converted manifests have this id whether or not their author chose it.
const DEFAULT_ID = '1'

const lastSegment = (path: string): string | undefined => path.split('/').findLast(Boolean)

const isHost = (system: RedfishBody): boolean =>
  Boolean(objectAt(system, 'Boot') && objectAt(system, 'Actions', '#ComputerSystem.Reset'))

/** The path of the system to control. Never guesses between hosts: the wrong one would lose its power or its disk. */
export async function chooseSystem(service: RedfishService, { path, id }: SystemChoice): Promise<string> {
  if (path) return confirmSystem(service, path)
  const paths = await listSystems(service)
  const byPath = id ? paths.find((member) => lastSegment(member) === id) : undefined
  if (byPath) return byPath
  const mayDiscover = !id || id === DEFAULT_ID
  if (mayDiscover && paths.length === 1 && paths[0]) return paths[0]

  const hosts: string[] = []
  for (const member of paths) {
    const system = await service.get(member)
    if (id && textAt(system, 'Id') === id) return member
    if (isHost(system)) hosts.push(member)
  }
  if (!mayDiscover) throw noChoice(service, `has no system with the deviceID "${id}"`, paths)
  if (hosts.length === 1 && hosts[0]) return hosts[0]
  throw noChoice(service, 'does not have exactly one system that boots and can be reset', paths)
}

async function confirmSystem(service: RedfishService, path: string): Promise<string> {
  try {
    const body = await service.get(path)
    const type = textAt(body, '@odata.type')
    if (!type || type.startsWith('#ComputerSystem.')) return path
  } catch (error) {
    if (!(error instanceof RedfishRefusal && error.status === 404)) throw error
  }
  throw noChoice(service, `has no system at ${path}`, await listSystems(service))
}

async function listSystems(service: RedfishService): Promise<string[]> {
  const collection = linkAt(await service.root(), 'Systems')
  const paths = collection ? await service.members(collection) : []
  if (paths.length > 0) return [...new Set(paths)]
  throw new OperatorError('bmc-bad-reply', `${service.connection.label} lists no computer system`, {
    hint: 'if it has just started, try again; otherwise check that the address is the BMC of a server',
  })
}

function noChoice({ connection }: RedfishService, fault: string, paths: string[]): OperatorError {
  return new OperatorError('bmc-ambiguous-system', `${connection.label} ${fault}; it lists ${paths.join(', ')}`, {
    hint: "end the machine's BMC address with the path of its system",
  })
}
