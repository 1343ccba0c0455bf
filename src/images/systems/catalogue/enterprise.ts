// Rocky Linux and AlmaLinux. Each keeps the builds of its current minor release in one folder, with one list.
import type { Family } from './entry.ts'

const ARCHITECTURES = { amd64: 'x86_64', arm64: 'aarch64' }
const VERSION = /^\d{1,2}\.\d{1,2}-\d{8}(?:\.\d{1,2})?$/

function family(
  base: string,
  folder: (architecture: string) => string,
  stem: (major: string) => string,
  exampleVersion: string,
): Family {
  return {
    releases: { 9: '9', 10: '10' },
    versionPattern: VERSION,
    exampleVersion,
    async resolve({ release, architecture, mirror = base, ...wanted }, upstream) {
      const directory = `${mirror}/${release}/${folder(ARCHITECTURES[architecture])}`
      const [prefix, suffix] = [`${stem(release)}-`, `.${ARCHITECTURES[architecture]}.qcow2`]
      const checksums = await upstream.checksums(`${directory}/CHECKSUM`, 'sha256')
      const versions = [...checksums.keys()]
        .flatMap((name) =>
          name.startsWith(prefix) && name.endsWith(suffix) ? name.slice(prefix.length, -suffix.length) : [],
        )
        .filter((text) => VERSION.test(text))
        .sort((one, other) => one.localeCompare(other, 'en', { numeric: true }))
      const version = wanted.version ?? upstream.version(versions.at(-1), `${directory}/CHECKSUM`)
      const checksum = checksums.get(prefix + version + suffix)
      if (!checksum) throw upstream.fault(`${directory}/CHECKSUM has only ${versions.join(', ') || 'other files'}`)
      return {
        version,
        provisioner: 'cloud-init',
        method: 'image',
        url: `${directory}/${prefix}${version}${suffix}`,
        checksum,
      }
    },
  }
}

// Of Rocky's variants, `Base` has plain partitions, and `LVM` would not grow.
export const rocky: Family = family(
  'https://dl.rockylinux.org/pub/rocky',
  (architecture) => `images/${architecture}`,
  (major) => `Rocky-${major}-GenericCloud-Base`,
  '9.9-20261112.0',
)

export const almalinux: Family = family(
  'https://repo.almalinux.org/almalinux',
  (architecture) => `cloud/${architecture}/images`,
  (major) => `AlmaLinux-${major}-GenericCloud`,
  '10.2-20261012.0',
)
