// A name such as `debian:13`, a URL or a file may stand for another build than when a machine was installed from it.
import { installedSystemOf } from '../../api/install.ts'
import type { PreparedSystem } from '../../api/install-status.ts'
import { architectureOf, netbootOf } from '../../api/machine.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { describeError, hasCode, OperatorError } from '../../common/errors.ts'
import { resolveCatalogue } from '../../images/systems/catalogue/resolve.ts'
import type { PrepareOptions, SystemRequest } from '../../images/systems/contracts.ts'
import { prepareSystem } from '../../images/systems/prepare.ts'
import { parseSystemReference, showSystemReference } from '../../images/systems/reference.ts'
import { getReferenced } from '../../store/secrets.ts'
import type { Store } from '../../store/store.ts'

/** Where to look an image up. Without a cache, only the catalogue is asked. */
export type ImageSources = Partial<Pick<PrepareOptions, 'cacheDir' | 'mirrors'>>

type Build = Partial<Pick<PreparedSystem, 'id' | 'version'>>

async function presentBuild(request: SystemRequest, options: PrepareOptions): Promise<Build> {
  const source = parseSystemReference(request.reference)
  if (source.kind === 'catalogue') {
    return { version: (await resolveCatalogue(source.name, request.architecture, options)).version }
  }
  if (!options.cacheDir) throw new OperatorError('cache-unusable', 'no cacheDir was given')
  return { id: (await prepareSystem(request, options)).id }
}

/** The uids of the operations that installed an earlier build of `image` on some of these machines. */
export async function earlierBuilds(
  store: Store,
  machines: Machine[],
  image: string,
  { warn, cacheDir = '', ...rest }: ImageSources & { signal: AbortSignal; warn: (message: string) => void },
): Promise<string[]> {
  const readSecret: PrepareOptions['readSecret'] = (reference) => getReferenced(store, 'Secret', reference)
  const options = { ...rest, cacheDir, readSecret, onProgress: () => undefined, onWarning: warn }
  const unknown = (error: unknown): Build => {
    if (!(error instanceof OperatorError) || hasCode(error, 'interrupted', 'timed-out')) throw error
    warn(`machines that have ${showSystemReference(image)} count as current, by name only: ${describeError(error)}`)
    return {}
  }
  const [builds, earlier] = [new Map<string, Build>(), [] as string[]]
  for (const machine of machines) {
    const { image: installed, system, operationUid = '' } = installedSystemOf(machine.status) ?? {}
    if (!system || installed !== showSystemReference(image)) continue
    const architecture = architectureOf(machine)
    const request = { reference: image, architecture, pullSecretRef: netbootOf(machine).pullSecretRef }
    const build = builds.get(architecture) ?? (await presentBuild(request, options).catch(unknown))
    builds.set(architecture, build)
    const { id = system.id, version = system.version } = build
    if (id !== system.id || version !== system.version) earlier.push(operationUid)
  }
  return earlier
}
