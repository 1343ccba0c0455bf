import { existsSync } from 'node:fs'
import { isOpen } from '../../api/install.ts'
import type { InstallStatus } from '../../api/install-status.ts'
import { architectureOf } from '../../api/machine.ts'
import type { Machine } from '../../api/machine-schema.ts'
import type { KnownClusters } from '../../cluster/known-clusters.ts'
import { binariesFor } from '../../cluster/needs.ts'
import { OperatorError } from '../../common/errors.ts'
import { binaryPath } from '../../images/binaries/prepare.ts'
import { hasSystem } from '../../images/systems/system-file.ts'
import type { Reconcile } from '../loop.ts'
import type { Preparer } from './preparer.ts'

export interface CopiesOptions {
  cacheDir: string
  preparer: Preparer
  clusters: KnownClusters
  machineNamed: (name: string) => Machine | undefined
  /** Told where this host has the netboot image that an install names by a path on another. */
  onNetbootImage: (theirs: string, ours: string) => void
}

const RECHECK_MS = 10_000

function changedMeanwhile({ image }: InstallStatus): OperatorError {
  const message = `${image} is not what it was when this install began, so this server cannot serve it`
  return new OperatorError('image-changed', message, {
    hint: 'give every server of the site the same images',
    retry: 'futile',
  })
}

/** Fetches the files of an install that another server prepared, or that have gone from the cache since. */
export function copiesReconciler(options: CopiesOptions): Reconcile {
  const { cacheDir, preparer, clusters, machineNamed, onNetbootImage } = options
  const substitutes = new Map<string, string>()
  return async (name, signal) => {
    const machine = machineNamed(name)
    const install = machine?.status?.install
    if (!machine || !isOpen(install)) return
    const watcher = { signal, onProgress: () => {} }
    const served = substitutes.get(install.netbootImage) ?? install.netbootImage
    const lacksImage = !existsSync(served.replace(/^dir:/, ''))
    if (!install.writtenAt && (lacksImage || !(await hasSystem(cacheDir, install.system.id)))) {
      const { system, netbootImage } = await preparer.prepare(machine, watcher)
      if (system.id !== install.system.id) throw changedMeanwhile(install)
      if (lacksImage) onNetbootImage(install.netbootImage, netbootImage)
      if (lacksImage) substitutes.set(install.netbootImage, netbootImage)
    }
    if (install.join?.binaries.some(({ sha256 }) => !existsSync(binaryPath(cacheDir, sha256)))) {
      const cluster = clusters.named(install.join.cluster)
      if (cluster) await preparer.binaries(binariesFor(cluster, install.join, architectureOf(machine)), watcher)
    }
    return { requeueAfterMs: RECHECK_MS }
  }
}
