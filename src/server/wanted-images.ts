import { type Rest, restMs } from '../common/wait.ts'
import type { ImageKeeper, ImageWant } from '../images/keeper.ts'
import type { BootService } from '../netboot/boot-service.ts'
import type { Fleet } from '../netboot/fleet.ts'

export interface WantedImagesOptions {
  fleet: Fleet
  boot: BootService
  images: ImageKeeper
  defaultImage: Omit<ImageWant, 'architecture'> | undefined
}

const REST: Rest = { times: 200, leastMs: 100, longestMs: 3000 }

/** Has images pulled when a machine is registered, not when it first asks, and lets go of those nobody names. */
export class WantedImages implements Disposable {
  readonly #options: WantedImagesOptions
  #wants: ImageWant[] = []
  #tookMs = 0
  #timer: NodeJS.Timeout | undefined

  constructor(options: WantedImagesOptions) {
    this.#options = options
  }

  /** Resolves once whatever is on this host already can be served. */
  async load(): Promise<void> {
    this.#refresh()
    await Promise.all(this.#wants.map((want) => this.#options.images.load(want)))
  }

  refreshSoon(): void {
    this.#timer ??= setTimeout(() => this.#refresh(), restMs(REST, this.#tookMs))
  }

  /** Only the default image counts against readiness: one machine's mistyped image must not take the server out. */
  problem(): string | undefined {
    const { images, defaultImage } = this.#options
    const states = this.#wants.filter((want) => this.#isDefault(want)).map((want) => images.state(want))
    const [first] = states
    if (!first || states.some(({ kind }) => kind === 'ready')) return undefined
    const cause = first.kind === 'failed' ? first.reason : 'it is still being pulled'
    return `the default netboot image ${defaultImage?.reference} is not available: ${cause}`
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#timer)
  }

  #refresh(): void {
    const { fleet, boot, images, defaultImage } = this.#options
    clearTimeout(this.#timer)
    this.#timer = undefined
    const began = performance.now()
    const all = fleet.machines().flatMap((machine) => boot.imageWantedBy(machine) ?? [])
    if (defaultImage && !all.some((want) => this.#isDefault(want))) all.push({ ...defaultImage, architecture: 'amd64' })
    this.#wants = [...new Map(all.map((want) => [JSON.stringify(want), want])).values()]
    this.#tookMs = performance.now() - began
    images.retain(this.#wants)
    for (const want of this.#wants) images.state(want)
  }

  #isDefault({ reference }: ImageWant): boolean {
    return reference === this.#options.defaultImage?.reference
  }
}
