import { textField } from '../../../common/json.ts'
import type { Family } from './entry.ts'
import { type Upstream, valueAt } from './upstream.ts'

const BASE = 'https://cloud.debian.org/images/cloud'

/** The manifest in `latest` lists where each file of the build was uploaded, as `RELEASE/VERSION/FILE`. */
async function newestVersion(manifestUrl: string, upstream: Upstream): Promise<string> {
  const { items } = await upstream.json(manifestUrl)
  const upload: unknown = [items].flat().find((item) => textField(item, 'kind') === 'Upload')
  return upstream.version(textField(valueAt(upload, 'data'), 'ref')?.split('/').at(-2), manifestUrl)
}

export const debian: Family = {
  releases: { 12: 'bookworm', bookworm: 'bookworm', 13: 'trixie', trixie: 'trixie' },
  versionPattern: /^\d{8}-\d{1,8}$/,
  exampleVersion: '20251117-2299',
  async resolve({ release, architecture, mirror = BASE, ...wanted }, upstream) {
    // Of Debian's variants, `genericcloud` has no drivers for real hardware and `nocloud` has no cloud-init.
    const stem = `debian-${release === 'bookworm' ? 12 : 13}-generic-${architecture}`
    const version = wanted.version ?? (await newestVersion(`${mirror}/${release}/latest/${stem}.json`, upstream))
    const directory = `${mirror}/${release}/${version}`
    // It holds the raw disk, so unlike the qcow2 it needs no qemu-img.
    const file = `${stem}-${version}.tar.xz`
    const checksum = await upstream.checksum(directory, file, 'sha512')
    return { version, provisioner: 'cloud-init', method: 'image', url: `${directory}/${file}`, checksum }
  },
}
