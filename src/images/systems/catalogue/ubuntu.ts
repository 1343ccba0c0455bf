import type { Family } from './entry.ts'

const BASE = 'https://cloud-images.ubuntu.com'

export const ubuntu: Family = {
  releases: { '24.04': 'noble', noble: 'noble', '26.04': 'resolute', resolute: 'resolute' },
  versionPattern: /^\d{8}(?:\.\d{1,3})?$/,
  exampleVersion: '20261017',
  async resolve({ release, architecture, mirror = BASE, ...wanted }, upstream) {
    // Not `noble/current`: those are daily builds, which are deleted within weeks.
    const newest = `${mirror}/releases/${release}/release`
    const version = wanted.version ?? (await upstream.versionUnder('serial', `${newest}/unpacked/build-info.txt`))
    const directory = `${newest}-${version}`
    const file = `ubuntu-${release === 'noble' ? '24.04' : '26.04'}-server-cloudimg-${architecture}.img`
    const checksum = await upstream.checksum(directory, file, 'sha256')
    return { version, provisioner: 'cloud-init', method: 'image', url: `${directory}/${file}`, checksum }
  },
}
