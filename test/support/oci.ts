import { createHash } from 'node:crypto'
import { buffer } from 'node:stream/consumers'
import { gzipSync } from 'node:zlib'
import { pack } from 'tar-stream'
import { writeTree } from './files.ts'

type Files = Record<string, string | Uint8Array>
/** A tar-stream header, and for a file its content. */
export type TarEntry = { name: string; content?: string | Uint8Array; [field: string]: unknown }
export type Descriptor = { mediaType: string; digest: string; size: number; [field: string]: unknown }

export const sha256 = (bytes: Uint8Array) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`

export function tarOf(entries: TarEntry[]): Promise<Buffer> {
  const archive = pack()
  for (const { content = '', ...header } of entries)
    archive.entry({ mtime: new Date(0), ...header }, Buffer.from(content))
  archive.finalize()
  return buffer(archive)
}

/** Content-addressed blobs, from which images and indexes are put together. */
export class Blobs extends Map<string, Buffer> {
  add(mediaType: string, content: Buffer | object): Descriptor {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content))
    this.set(sha256(bytes), bytes)
    return { mediaType, digest: sha256(bytes), size: bytes.length }
  }

  /** An image of these tar archives, which get gzipped. */
  image(tars: Buffer[], architecture = 'amd64', runtime?: object) {
    const rootfs = { type: 'layers', diff_ids: tars.map(sha256) }
    const config = this.add('application/vnd.oci.image.config.v1+json', {
      architecture,
      os: 'linux',
      rootfs,
      config: runtime,
    })
    const layers = tars.map((tar) =>
      this.add('application/vnd.oci.image.layer.v1.tar+gzip', gzipSync(tar, { level: 1 })),
    )
    const mediaType = 'application/vnd.oci.image.manifest.v1+json'
    return this.add(mediaType, { schemaVersion: 2, mediaType, config, layers })
  }

  /** An image with these files under /disk. */
  async diskImage(files: Files, architecture = 'amd64') {
    const entries = Object.entries(files).map(([name, content]) => ({ name: `disk/${name}`, content }))
    return this.image([await tarOf([{ name: 'disk/', type: 'directory' }, ...entries])], architecture)
  }

  index(manifests: Descriptor[]) {
    const mediaType = 'application/vnd.oci.image.index.v1+json'
    return this.add(mediaType, { schemaVersion: 2, mediaType, manifests })
  }

  json({ digest }: { digest: string }) {
    return JSON.parse(String(this.get(digest)))
  }

  async writeLayout(dir: string, tags: Record<string, Descriptor>) {
    const manifests = Object.entries(tags).map(([tag, descriptor]) => ({
      ...descriptor,
      annotations: { 'org.opencontainers.image.ref.name': tag },
    }))
    await writeTree(dir, {
      ...Object.fromEntries([...this].map(([digest, bytes]) => [`blobs/${digest.replace(':', '/')}`, bytes])),
      'oci-layout': '{"imageLayoutVersion":"1.0.0"}',
      'index.json': JSON.stringify({ schemaVersion: 2, manifests }),
    })
  }
}

export function forPlatform(descriptor: Descriptor, architecture: string, os = 'linux'): Descriptor {
  return { ...descriptor, platform: { os, architecture } }
}

/** Writes an OCI layout of one image that has `files` under /disk. `reference` suits both metalman and skopeo. */
export async function writeOciLayout(dir: string, files: Files, { tag = 'latest', architecture = 'amd64' } = {}) {
  const blobs = new Blobs()
  const image = await blobs.diskImage(files, architecture)
  await blobs.writeLayout(dir, { [tag]: image })
  return { reference: `oci:${dir}:${tag}`, digest: image.digest }
}
