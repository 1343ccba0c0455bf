import { textField } from '../../../common/json.ts'
import { LIVE_FILES } from '../live.ts'
import type { CatalogueFile, Family } from './entry.ts'
import { type Upstream, valueAt } from './upstream.ts'

const BASE = 'https://builds.coreos.fedoraproject.org'
const ARCHITECTURES = { amd64: 'x86_64', arm64: 'aarch64' }
// The root filesystem must have 8 GiB, after the boot partitions.
const MINIMUM_DISK_BYTES = 10_000_000_000
const PARTS = [
  ['kernel', LIVE_FILES.kernel],
  ['initramfs', LIVE_FILES.initrd],
  ['rootfs', LIVE_FILES.rootfs],
] as const

interface Build {
  version: string
  /** The document that describes it. */
  source: string
  artifact(part: string): { url?: string; sha256?: string }
}

interface Place {
  base: string
  stream: string
  architecture: string
}

async function newestBuild({ base, stream, architecture }: Place, upstream: Upstream): Promise<Build> {
  const source = `${base}/streams/${stream}.json`
  const metal = valueAt(await upstream.json(source), 'architectures', architecture, 'artifacts', 'metal')
  if (!metal) throw upstream.fault(`${source} has no bare-metal build for ${architecture}`)
  return {
    version: upstream.version(textField(metal, 'release'), source),
    source,
    artifact(part) {
      const artifact = valueAt(metal, 'formats', 'pxe', part)
      const location = textField(artifact, 'location')
      // A mirror's copy of the stream still points upstream.
      const url = location?.startsWith(`${BASE}/`) ? base + location.slice(BASE.length) : location
      return { url, sha256: textField(artifact, 'sha256') }
    },
  }
}

async function fixedBuild({ base, stream, architecture }: Place, version: string, upstream: Upstream): Promise<Build> {
  const directory = `${base}/prod/streams/${stream}/builds/${version}/${architecture}`
  const source = `${directory}/meta.json`
  const { images } = await upstream.json(source)
  return {
    version,
    source,
    artifact(part) {
      const artifact = valueAt(images, `live-${part}`)
      const path = textField(artifact, 'path')
      return { url: path && `${directory}/${encodeURIComponent(path)}`, sha256: textField(artifact, 'sha256') }
    },
  }
}

export const fcos: Family = {
  releases: { stable: 'stable', testing: 'testing', next: 'next' },
  versionPattern: /^\d{2,3}\.\d{8}\.\d{1,3}\.\d{1,3}$/,
  exampleVersion: '44.20260802.3.1',
  async resolve({ release, version, architecture, mirror = BASE }, upstream) {
    const place = { base: mirror, stream: release, architecture: ARCHITECTURES[architecture] }
    const build = await (version ? fixedBuild(place, version, upstream) : newestBuild(place, upstream))
    const files = PARTS.map(([part, name]): CatalogueFile => {
      const { url = '', sha256 = '' } = build.artifact(part)
      const isUsable = URL.canParse(url) && (url.startsWith('https://') || url.startsWith(`${mirror}/`))
      if (!isUsable) throw upstream.fault(`${build.source} has no usable location for the live ${part}`)
      if (!/^[\da-f]{64}$/.test(sha256)) throw upstream.fault(`${build.source} has no checksum for the live ${part}`)
      return { name, url, checksum: `sha256:${sha256}` }
    })
    const { version: found } = build
    return { version: found, provisioner: 'ignition', method: 'fcos', minimumDiskBytes: MINIMUM_DISK_BYTES, files }
  },
}
