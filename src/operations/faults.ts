// What would make a machine's install fail, as far as that can be told without its server or its image.
import { existsSync } from 'node:fs'
import { clusterNameOf, hasApi } from '../api/cluster.ts'
import { bmcOf, diskImageOf, netbootOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { describeError, hasCode, InputError, isFrom, OperatorError } from '../common/errors.ts'
import type { SystemKind } from '../first-boot/first-boot.ts'
import { parseSystemReference } from '../images/systems/reference.ts'
import { readSecretBytes } from '../store/secrets.ts'
import { isStoreFailure, type Store } from '../store/store.ts'

export interface Fault {
  message: string
  /**
   * - `broken`: it cannot work as it is written.
   * - `missing`: it lacks something that may yet be applied.
   * - `doubtful`: it may look otherwise from the server's host.
   */
  weight: 'broken' | 'missing' | 'doubtful'
}

const KIND_OF_FAMILY: Record<string, SystemKind> = {
  debian: { method: 'image', provisioner: 'cloud-init' },
  ubuntu: { method: 'image', provisioner: 'cloud-init' },
  flatcar: { method: 'flatcar', provisioner: 'ignition' },
  fcos: { method: 'fcos', provisioner: 'ignition' },
}

async function kindOf(image: string | undefined): Promise<SystemKind> {
  const source = image === undefined ? undefined : parseSystemReference(image)
  if (source?.kind !== 'catalogue') return { method: 'image' }
  const { parseName } = await import('../images/systems/catalogue/names.ts')
  return KIND_OF_FAMILY[parseName(source.name).familyName] ?? { method: 'image' }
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
    const checks = [
      () => this.#checkSystem(machine),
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
    return faults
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

  async #checkSystem(machine: Machine): Promise<void> {
    const { os } = machine.spec
    const kind = await kindOf(diskImageOf(machine))
    if (!os?.configs?.length && !os?.provisioner && !netbootOf(machine).cloudInit) return
    const { readMachineConfigs } = await import('../first-boot/machine-configs.ts')
    const { chooseProvisioner } = await import('../first-boot/first-boot.ts')
    const texts = (await readMachineConfigs(this.#store, machine)).map(({ text }) => text)
    await this.#once([kind, os?.provisioner, texts], () => chooseProvisioner(this.#store, machine, kind))
  }

  async #checkCluster(machine: Machine): Promise<void> {
    const [name, token] = [clusterNameOf(machine), machine.spec.kubernetes?.bootstrapTokenRef?.name]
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
