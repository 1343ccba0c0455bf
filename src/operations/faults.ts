// What would make a machine's install fail, as far as that can be told without its server or its image.
import { existsSync } from 'node:fs'
import { redfishOrigin } from '../api/bmc-address.ts'
import { clusterNameOf, hasApi } from '../api/cluster.ts'
import { bmcOf, bootNicsOf, bootsFromMedia, diskImageOf, netbootOf, networkOf, specOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { isDefaultRoute, linksOf } from '../api/network.ts'
import { describeError, hasCode, InputError, isFrom, OperatorError } from '../common/errors.ts'
import { systemKindOf } from '../images/systems/families.ts'
import { parseSystemReference } from '../images/systems/reference.ts'
import { readSecretBytes } from '../store/secrets.ts'
import { isStoreFailure, type Store } from '../store/store.ts'

export interface Fault {
  message: string
  /**
   * - `broken`: it cannot work as it is written.
   * - `missing`: it lacks something that may yet be applied.
   * - `doubtful`: it may look otherwise from the server's host, or be meant.
   */
  weight: 'broken' | 'missing' | 'doubtful'
}

async function requireInCatalogue(image: string | undefined): Promise<void> {
  const source = image === undefined ? undefined : parseSystemReference(image)
  if (source?.kind === 'catalogue') (await import('../images/systems/catalogue/names.ts')).parseName(source.name)
}

/** What works, but is seldom meant. */
function* oddities(machine: Machine): Generator<string> {
  if (bmcOf(machine)?.username === '') yield "its BMC's user name is empty"
  const links = linksOf(networkOf(machine))
  for (const link of links) {
    if (link.kind === 'bonds' && !link.parameters?.mode) yield `bond "${link.name}" has no mode, and so is round-robin`
  }
  const nics = bootNicsOf(machine)
  if (!clusterNameOf(machine) || (links.length > 0 ? links.some(({ dhcp4 }) => dhcp4) : nics.some(({ ipv4 }) => !ipv4)))
    return
  const hasGateway =
    links.length > 0 ? links.some(({ routes }) => routes?.some(isDefaultRoute)) : nics.some(({ gateway }) => gateway)
  const hasDns =
    links.length > 0
      ? links.some(({ nameservers }) => nameservers?.addresses?.length)
      : nics.some(({ dns }) => dns?.length)
  if (!hasGateway) yield 'it is a node without a gateway, so it may reach neither registries nor the Service network'
  if (!hasDns) yield 'it is a node without a DNS server, so it cannot pull images by name'
}

function checkMedia(machine: Machine): void {
  if (!bootsFromMedia(machine) || redfishOrigin(machine)) return
  throw new InputError('no-media', 'virtual media needs a BMC that is reached by Redfish', {
    hint: 'give it such a --bmc, or another --boot-protocol',
  })
}

function weightOf(error: OperatorError): Fault['weight'] {
  if (isFrom(error, 'kube') || hasCode(error, 'not-a-file')) return 'doubtful'
  const lacks = ['secret-not-found', 'secret-key-not-found', 'configmap-not-found', 'configmap-key-not-found'] as const
  return hasCode(error, ...lacks, 'no-such-cluster') ? 'missing' : 'broken'
}

/** Remembers what it has found sound, since a rack's machines mostly say the same. */
export class FaultFinder {
  readonly #store: Store
  readonly #sound = new Set<string>()

  constructor(store: Store) {
    this.#store = store
  }

  /** The cluster is asked only for a machine that is about to be wiped. */
  async faultsOf(machine: Machine, { isWiped }: { isWiped: boolean }): Promise<Fault[]> {
    const { image, netbootImage } = netbootOf(machine)
    const passwordRef = bmcOf(machine)?.passwordRef
    const remarks = [...oddities(machine)]
    const checks = [
      async () => remarks.push(...(await this.#checkSystem(machine))),
      async () => checkMedia(machine),
      () => passwordRef && readSecretBytes(this.#store, passwordRef),
      ...[image, netbootImage].map((reference) => () => this.#checkPath(reference)),
      () => isWiped && this.#checkCluster(machine),
    ]
    const faults: Fault[] = []
    for (const check of checks) {
      try {
        await check()
      } catch (error) {
        if (!(error instanceof OperatorError) || isStoreFailure(error)) throw error
        faults.push({ message: describeError(error), weight: weightOf(error) })
      }
    }
    return [...faults, ...remarks.map((message): Fault => ({ message, weight: 'doubtful' }))]
  }

  async #once(subject: unknown[], check: () => unknown): Promise<void> {
    const key = JSON.stringify(subject)
    if (this.#sound.has(key)) return
    await check()
    this.#sound.add(key)
  }

  #checkPath(reference = ''): Promise<void> {
    const path = /^(?:dir:)?(\/.*)/.exec(reference)?.[1]
    return this.#once([path], () => {
      if (path === undefined || existsSync(path)) return
      throw new InputError('not-a-file', `${path} does not exist here`, { hint: 'the server must be able to read it' })
    })
  }

  async #checkSystem(machine: Machine): Promise<string[]> {
    const { os } = specOf(machine)
    const kind = systemKindOf(machine)
    await requireInCatalogue(diskImageOf(machine))
    if (!os?.configs?.length && !os?.provisioner && !os?.network && !netbootOf(machine).cloudInit) return []
    const { readMachineConfigs } = await import('../first-boot/machine-configs.ts')
    const { chooseProvisioner } = await import('../first-boot/first-boot.ts')
    const { isUserData, readUserData, uselessKeys } = await import('../first-boot/user-data.ts')
    const configs = await readMachineConfigs(this.#store, machine)
    const subject = [kind, os?.provisioner, os?.network, configs.map(({ text }) => text)]
    const remarks: string[] = []
    await this.#once(subject, async () => {
      await chooseProvisioner(this.#store, machine, kind)
      remarks.push(
        ...configs
          .filter(({ text }) => isUserData(text))
          .flatMap(readUserData)
          .flatMap(uselessKeys),
      )
    })
    return remarks
  }

  async #checkCluster(machine: Machine): Promise<void> {
    const [name, token] = [clusterNameOf(machine), specOf(machine).kubernetes?.bootstrapTokenRef?.name]
    if (name === undefined) return
    await this.#once([name, token], async () => {
      const { connectToCluster, requireCluster } = await import('../cluster/access.ts')
      const cluster = await requireCluster(this.#store, name)
      if (token === undefined || !hasApi(cluster)) return
      const { operatorsToken } = await import('../cluster/machine-token.ts')
      await operatorsToken(await connectToCluster(this.#store, cluster), machine, cluster)
    })
  }
}
