import type { Architecture } from '../api/machine-schema.ts'
import type { ErrorCode } from '../common/error-codes.ts'
import { errorCode, errorMessage, InputError, OperatorError, TimeoutError } from '../common/errors.ts'
import { type ImageCache, measure } from './cache.ts'
import { openDirectoryImage } from './directory.ts'
import { pullImage, type PullOptions } from './pull.ts'
import { formatImageReference, type ImageReference } from './reference.ts'

export interface FetchedImage {
  reference: string
  architecture: Architecture
  /** A `dir:` image is only checked, and has no digest. */
  outcome: 'pulled' | 'unchanged' | 'in-place'
  digest?: string
  /** Of a system from the catalogue. */
  version?: string
  size: number
  path: string
  warnings: string[]
}

/** Makes any kind of image ready for use, once. Errors name the image. */
export async function fetchImage(
  cache: ImageCache,
  image: ImageReference,
  architecture: Architecture,
  options: PullOptions,
): Promise<FetchedImage> {
  const reference = formatImageReference(image)
  try {
    if (image.kind === 'dir') {
      const { root } = await openDirectoryImage(image.path)
      const { size } = await measure(root)
      return { reference, architecture, outcome: 'in-place', size, path: root, warnings: [] }
    }
    const { fetched, digest, size, root, warnings } = await pullImage(cache, { image, architecture }, options)
    return { reference, architecture, outcome: fetched ? 'pulled' : 'unchanged', digest, size, path: root, warnings }
  } catch (error) {
    throw naming(error, reference)
  }
}

/** The same error, saying which image it is about. */
export function naming(error: unknown, reference: string): unknown {
  const code = errorCode(error)
  if (!code) return error
  const Kind = [InputError, TimeoutError].find((kind) => error instanceof kind) ?? OperatorError
  const hint = error instanceof OperatorError ? error.hint : undefined
  // A system error keeps its own code, such as ENOSPC.
  return new Kind(code as ErrorCode, `image ${reference}: ${errorMessage(error)}`, { hint, cause: error })
}
