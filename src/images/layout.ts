import { join } from 'node:path'
import { InputError, OperatorError } from '../common/errors.ts'
import { parseObject } from '../common/json.ts'
import { hasFile, readSmallFile } from './files.ts'
import { LIMITS } from './limits.ts'
import { type Descriptor, fetchDocument, type ImageSource, parseIndexEntries } from './manifest.ts'
import type { LayoutReference } from './reference.ts'

/** Some tools name an entry by its tag, others by its whole reference. */
function tagOf({ name }: Descriptor): string | undefined {
  return name?.replace(/^.*:/, '')
}

/** An OCI image layout: a folder with index.json and blobs/. */
export class LayoutSource implements ImageSource {
  readonly #layout: LayoutReference

  constructor(layout: LayoutReference) {
    this.#layout = layout
  }

  async top(): Promise<Buffer> {
    const { path, tag } = this.#layout
    const bytes = await readSmallFile(join(path, 'index.json'), LIMITS.documentBytes)
    const entries = parseIndexEntries(parseObject(bytes?.toString() ?? '') ?? {})
    if (!bytes || !entries) {
      throw new InputError('image-not-found', `${path} is not an OCI layout: it has no valid index.json`, {
        hint: 'for a folder of boot files, write dir: instead of oci:',
      })
    }
    const tags = [...new Set(entries.flatMap((entry) => tagOf(entry) ?? []))]
    const isAmbiguous = tags.length > 1 || (entries.length > 1 && tags.length === 0 && !entries.some((e) => e.platform))
    const wanted = tag ?? (isAmbiguous ? 'latest' : tags[0])
    const [only, ...others] = entries.filter((entry) => tagOf(entry) === wanted)
    if (!only) {
      const fault = tag ? `has no tag "${tag}"` : `holds ${entries.length} images, and none is tagged latest`
      const hint = tags.length > 0 ? `write oci:DIR:TAG with one of ${tags.slice(0, 20).join(', ')}` : undefined
      throw new InputError('image-not-found', `${path} ${fault}`, { hint })
    }
    if (others.length === 0 && !only.platform) return fetchDocument(this, only, 'manifests')
    // Entries with a platform are an index in their own right.
    const manifests = [only, ...others].map(({ platform, ...entry }) => {
      const [os, architecture] = platform?.split('/') ?? []
      return { ...entry, platform: { os, architecture } }
    })
    return Buffer.from(JSON.stringify({ manifests }))
  }

  async document(descriptor: Descriptor): Promise<Buffer> {
    const path = await this.layer(descriptor)
    return (await readSmallFile(path, LIMITS.documentBytes)) ?? Buffer.alloc(0)
  }

  async layer({ digest }: Descriptor): Promise<string> {
    const path = join(this.#layout.path, 'blobs', ...digest.split(':'))
    if (await hasFile(path)) return path
    throw new OperatorError('blob-missing', `the layout lacks the file ${path}`, { hint: 'copy the image again' })
  }

  [Symbol.asyncDispose](): Promise<void> {
    return Promise.resolve()
  }
}
