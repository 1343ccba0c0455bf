import { createHash } from 'node:crypto'
import { parseKey } from '../../api/resource.ts'
import { OperatorError } from '../../common/errors.ts'
import type { Report } from '../../common/report.ts'
import type { ImageKeeper, ImageWant } from '../../images/keeper.ts'
import type { Release } from './compose.ts'
import type { PayloadInputs, PayloadProvider, PayloadRecipe } from './contracts.ts'

const WARNINGS_LOGGED = 20

function wantOf(release: string, pullSecret: string | undefined): ImageWant {
  return { reference: release, architecture: 'amd64', pullSecretRef: pullSecret ? parseKey(pullSecret) : undefined }
}

/** Renders in this process. `releases` must be its own, since it lets go of every image that no payload names. */
export class RenderingProvider implements PayloadProvider {
  readonly #releases: ImageKeeper
  readonly #report: Report

  constructor(releases: ImageKeeper, report: Report) {
    this.#releases = releases
    this.#report = report
  }

  retain(inUse: PayloadInputs[]): void {
    this.#releases.retain(inUse.flatMap(({ release, pullSecret }) => (release ? wantOf(release, pullSecret) : [])))
  }

  async recipeFor(inputs: PayloadInputs): Promise<PayloadRecipe | undefined> {
    const base = await this.#baseOf(inputs)
    if (!base) return undefined
    const hash = createHash('sha256').update(JSON.stringify([base.version, inputs.specVersion]))
    const version = hash.update(inputs.config ?? '').digest('hex')
    return { version, build: async () => this.#build(await base.read(), inputs) }
  }

  async #build(release: Release | undefined, inputs: PayloadInputs): Promise<Buffer> {
    // Imported late, so that a server with no payload does not pay for the renderer.
    const { composePayload } = await import('./compose.ts')
    const { bytes, warnings } = await composePayload(release, inputs)
    for (const message of warnings.slice(0, WARNINGS_LOGGED)) {
      this.#report({ service: 'ignition', type: 'config-warning', level: 'warn', message })
    }
    return bytes
  }

  async #baseOf(
    inputs: PayloadInputs,
  ): Promise<{ version: unknown; read(): Promise<Release | undefined> } | undefined> {
    const { release, pullSecret } = inputs
    if (!release) return { version: '', read: () => Promise.resolve(undefined) }
    const want = wantOf(release, pullSecret)
    await this.#releases.load(want)
    const image = this.#releases.state(want)
    if (image.kind === 'pulling') return undefined
    if (image.kind === 'failed') throw new OperatorError('release-unavailable', image.reason)
    const { readRelease } = await import('./compose.ts')
    if (image.digest) return { version: image.digest, read: () => readRelease(image.root) }
    // A folder can be edited at any time, so its content is its version.
    const content = await readRelease(image.root)
    return { version: content, read: () => Promise.resolve(content) }
  }
}
