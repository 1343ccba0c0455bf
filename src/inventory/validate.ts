import { isAbsolute, resolve } from 'node:path'
import type { z } from 'zod'
import type { Cluster } from '../api/cluster-schema.ts'
import { CNI_NAMES, isWebUrl } from '../api/cluster.ts'
import type { Machine, MachineProfile } from '../api/machine-schema.ts'
import { parseWith, type Problem } from '../api/problems.ts'
import type { Resource } from '../api/resource.ts'
import { caller } from '../common/caller.ts'
import { describeError, InputError } from '../common/errors.ts'
import { pathOnHost } from '../common/user-files.ts'
import { absoluteImageReference, parseImageReference } from '../images/reference.ts'
import { anchorDiskImage } from '../images/systems/reference.ts'

/** Has a resource exactly when it has no problems. */
export interface Validated<R> {
  resource?: R
  problems: Problem[]
}

function anchorNetbootImage(text: string, baseDir: string): string {
  parseImageReference(text)
  return absoluteImageReference(text, baseDir)
}

/** Makes the machine's image paths absolute, in place, since the server runs in another folder. */
function anchorImages({ spec: { host } }: Machine | MachineProfile, baseDir: string): Problem[] {
  if (!host) return []
  const anchors = [
    ['image', anchorDiskImage],
    ['netbootImage', anchorNetbootImage],
  ] as const
  return anchors.flatMap(([field, anchor]) => {
    const text = host.netboot[field]
    try {
      if (text !== undefined) host.netboot[field] = anchor(text, baseDir)
      return []
    } catch (error) {
      if (!(error instanceof InputError)) throw error
      return [{ path: ['spec', 'host', 'netboot', field], message: describeError(error) }]
    }
  })
}

function anchorClusterPaths({ spec: { binaries, controlPlane, backups } }: Cluster, baseDir: string): Problem[] {
  if (caller() && backups?.directory && !isAbsolute(backups.directory)) {
    return [
      { path: ['spec', 'backups', 'directory'], message: 'is on the jump host, so with --host it must be absolute' },
    ]
  }
  const anchored = (text: string): string => (isWebUrl(text) ? text : pathOnHost(resolve(baseDir, text)))
  if (backups?.directory) backups.directory = resolve(baseDir, backups.directory)
  if (binaries?.source) binaries.source = anchored(binaries.source)
  if (controlPlane?.cni && !CNI_NAMES.includes(controlPlane.cni)) controlPlane.cni = anchored(controlPlane.cni)
  return []
}

/** Checks and normalises what a user wrote. Relative paths start at `baseDir`. */
export function validate<R extends Resource>(schema: z.ZodType<R>, value: unknown, baseDir: string): Validated<R> {
  const { value: resource, problems: faults } = parseWith(schema, value)
  if (!resource) return { problems: faults }
  const problems =
    resource.kind === 'Machine' || resource.kind === 'MachineProfile'
      ? anchorImages(resource, baseDir)
      : resource.kind === 'Cluster'
        ? anchorClusterPaths(resource, baseDir)
        : []
  return problems.length > 0 ? { problems } : { resource, problems }
}
