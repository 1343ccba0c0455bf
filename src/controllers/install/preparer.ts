import type { NodeBinary } from '../../api/binaries-schema.ts'
import type { InstallStatus } from '../../api/install-status.ts'
import { architectureOf, bootsFromMedia, netbootOf } from '../../api/machine.ts'
import type { Architecture, Machine } from '../../api/machine-schema.ts'
import { InputError, OperatorError } from '../../common/errors.ts'
import { sleep, unlessAborted } from '../../common/wait.ts'
import { type BinariesRequest, prepareBinaries } from '../../images/binaries/prepare.ts'
import { ensureDefaultImage } from '../../images/build/default-image.ts'
import type { ImageKeeper, ImageState, ImageWant } from '../../images/keeper.ts'
import { prepareSystem, systemFile } from '../../images/systems/prepare.ts'
import { parseSystemReference, showSystemReference } from '../../images/systems/reference.ts'
import { getReferenced } from '../../store/secrets.ts'
import type { Store } from '../../store/store.ts'

export interface PreparerOptions {
  store: Store
  images: ImageKeeper
  cacheDir: string
  defaultImage?: Omit<ImageWant, 'architecture'>
  /** For building the default netboot image. */
  debianMirror?: string
  /** For catalogue systems. */
  mirrors?: Record<string, string>
}

interface Watcher {
  signal: AbortSignal
  onProgress: (message: string) => void
  onWarning?: (message: string) => void
}

interface Job {
  result: Promise<unknown>
  abort: AbortController
  watchers: Set<Watcher>
}

type ReadyImage = Extract<ImageState, { kind: 'ready' }>

const PULL_POLL_MS = 200

/** Gets an install's images and binaries into the cache. A rack that is installed at once fetches each only once. */
export class Preparer {
  readonly #options: PreparerOptions
  readonly #jobs = new Map<string, Job>()

  constructor(options: PreparerOptions) {
    this.#options = options
  }

  async prepare(
    machine: Machine,
    watcher: Watcher,
  ): Promise<Pick<InstallStatus, 'image' | 'system' | 'netbootImage' | 'foreignInstaller'>> {
    const { store, cacheDir, mirrors } = this.#options
    const { image, imageChecksum: checksum, pullSecretRef } = netbootOf(machine)
    const architecture = architectureOf(machine)
    if (image === undefined) {
      throw new InputError('no-disk-image', `machine "${machine.metadata.name}" has no image to install`, {
        hint: `set one with "metalman machine update ${machine.metadata.name} --image REF"`,
      })
    }
    const request = { reference: image, checksum, architecture, pullSecretRef }
    const system = await this.#shared(JSON.stringify(request), watcher, (job) =>
      prepareSystem(request, {
        ...job,
        onWarning: watcher.onWarning,
        cacheDir,
        mirrors,
        readSecret: (ref) => getReferenced(store, 'Secret', ref),
      }),
    )
    const { root, metadata } = await this.#netbootImage(machine, architecture, request, watcher)
    const foreignInstaller = metadata.installer !== 'metalman'
    if (foreignInstaller && system.method !== 'image') {
      throw new InputError('foreign-installer', `${image} cannot be installed by this machine's own netboot image`, {
        hint: 'unset its netboot image, so that the default one is used',
      })
    }
    if (bootsFromMedia(machine) && system.method !== 'image') {
      throw new InputError('no-media', `${image} installs from its own live system, which virtual media cannot boot`, {
        hint: "give --image the address of that system's disk image, or use another --boot-protocol",
      })
    }
    if (bootsFromMedia(machine) && !metadata.features?.includes('media')) {
      throw new InputError('no-media', "this machine's netboot image cannot be booted from virtual media", {
        hint: 'unset its netboot image, or build that again with "metalman image build"',
      })
    }
    const { targetDisk = '/dev/' } = netbootOf(machine)
    if (foreignInstaller && !/^\/dev\/[\w#+.:@/-]*$/.test(targetDisk)) {
      // It would fall back to a disk of its own choice.
      throw new InputError(
        'foreign-installer',
        `this machine's netboot image cannot follow the disk rule "${targetDisk}"`,
        {
          hint: 'give --disk a /dev path, or unset its netboot image',
        },
      )
    }
    // Such an installer gives up long before a large disk is compressed.
    if (foreignInstaller) await unlessAborted(systemFile(cacheDir, system.id, 'disk.img.gz'), watcher.signal)
    // The cache names this folder by its content.
    return { image: showSystemReference(image), system, netbootImage: `dir:${root}`, foreignInstaller }
  }

  /** Its own netboot image if that can rescue and erase, or else the default one. */
  async maintenanceImage(machine: Machine, watcher: Watcher): Promise<string> {
    const architecture = architectureOf(machine)
    const named = this.#namedImage(machine)
    const own = named && (await this.#ready({ ...named, architecture }, watcher))
    const isFit = own?.metadata.features?.includes('maintenance')
    return `dir:${(own && isFit ? own : await this.#builtImage(architecture, watcher)).root}`
  }

  binaries(request: BinariesRequest, watcher: Watcher): Promise<NodeBinary[]> {
    const { cacheDir, debianMirror } = this.#options
    return this.#shared(JSON.stringify(request), watcher, (job) =>
      prepareBinaries(request, { ...job, cacheDir, debianMirror }),
    )
  }

  async #netbootImage(
    machine: Machine,
    architecture: Architecture,
    disk: ImageWant,
    watcher: Watcher,
  ): Promise<ReadyImage> {
    const named = this.#namedImage(machine)
    if (named) return this.#ready({ ...named, architecture }, watcher)
    if (parseSystemReference(disk.reference).kind === 'machine-image') {
      // Older machine images hold their boot files beside the disk.
      const combined = await this.#ready(disk, watcher)
      if (combined.metadata.dhcpBootImageName) return combined
    }
    return this.#builtImage(architecture, watcher)
  }

  #namedImage(machine: Machine): PreparerOptions['defaultImage'] {
    const { netbootImage, netbootPullSecretRef: pullSecretRef } = netbootOf(machine)
    return netbootImage ? { reference: netbootImage, pullSecretRef } : this.#options.defaultImage
  }

  async #builtImage(architecture: Architecture, watcher: Watcher): Promise<ReadyImage> {
    const { cacheDir, debianMirror: mirror } = this.#options
    const { root } = await this.#shared(architecture, watcher, (job) =>
      ensureDefaultImage({ ...job, cacheDir, architecture, mirror }),
    )
    return this.#ready({ reference: `dir:${root}`, architecture }, watcher)
  }

  async #ready(want: ImageWant, { signal, onProgress }: Watcher): Promise<ReadyImage> {
    for (;;) {
      await this.#options.images.load(want)
      const state = this.#options.images.state(want)
      if (state.kind === 'ready') return state
      if (state.kind === 'failed') throw new OperatorError('image-failed', `no netboot image: ${state.reason}`)
      onProgress(`pulling ${want.reference}`)
      await sleep(PULL_POLL_MS, signal)
    }
  }

  /** The work ends when the last of those who wait for it has gone. */
  async #shared<T>(key: string, watcher: Watcher, work: (job: Watcher) => Promise<T>): Promise<T> {
    watcher.signal.throwIfAborted()
    const job = this.#jobs.get(key) ?? this.#begin(key, work)
    job.watchers.add(watcher)
    try {
      return await unlessAborted(job.result as Promise<T>, watcher.signal)
    } finally {
      job.watchers.delete(watcher)
      if (job.watchers.size === 0) {
        this.#jobs.delete(key)
        job.abort.abort(watcher.signal.reason)
        await job.result.catch(() => undefined)
      }
    }
  }

  #begin(key: string, work: (job: Watcher) => Promise<unknown>): Job {
    const [abort, watchers] = [new AbortController(), new Set<Watcher>()]
    const onProgress = (message: string): void => watchers.forEach((watcher) => watcher.onProgress(message))
    const job = { abort, watchers, result: work({ signal: abort.signal, onProgress }) }
    this.#jobs.set(key, job)
    return job
  }
}
