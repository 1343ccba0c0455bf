import { createReadStream } from 'node:fs'
import { InputError } from '../../../common/errors.ts'
import { verifyDetached } from '../../../common/openpgp.ts'
import { digestOf } from '../../manifest.ts'
import { LIVE_FILES } from '../live.ts'
import type { CatalogueFile, Family } from './entry.ts'

/** Flatcar Buildbot (Official Builds). Its signing subkeys change; this primary key does not. */
const FINGERPRINT = 'F88CFEDEFF29A5B4D9523864E25D9AED0593B34A'
const FINGERPRINT_VARIABLE = 'METALMAN_FLATCAR_FINGERPRINT'
const KEY_DIRECTORY = 'https://www.flatcar.org/security/image-signing-key'
const KEY_FILE = 'Flatcar_Image_Signing_Key.asc'
const IMAGE = 'flatcar_production_image.bin.bz2'
// The least that flatcar-install takes when it picks a disk itself.
const MINIMUM_DISK_BYTES = 10_000_000_000

function trustedFingerprint(): string {
  const fingerprint = process.env[FINGERPRINT_VARIABLE]?.replaceAll(' ', '') || FINGERPRINT
  if (/^[\da-f]{40}$/i.test(fingerprint)) return fingerprint
  throw new InputError('invalid-fingerprint', `${FINGERPRINT_VARIABLE} is not a fingerprint of 40 hexadecimal digits`, {
    hint: "unset it to trust Flatcar's own key",
  })
}

export const flatcar: Family = {
  releases: { stable: 'stable', beta: 'beta', alpha: 'alpha', lts: 'lts' },
  versionPattern: /^\d{1,6}\.\d{1,4}\.\d{1,4}$/,
  exampleVersion: '4230.2.1',
  async resolve({ release, architecture, mirror, ...wanted }, upstream) {
    const fingerprints = [trustedFingerprint()]
    const channel = mirror ? `${mirror}/${release}` : `https://${release}.release.flatcar-linux.net`
    const board = `${channel}/${architecture}-usr`
    const version = wanted.version ?? (await upstream.versionUnder('FLATCAR_VERSION', `${board}/current/version.txt`))
    const directory = `${board}/${version}`
    const keyUrl = `${mirror ?? KEY_DIRECTORY}/${KEY_FILE}`
    const key = await upstream.bytes(keyUrl)

    const signed = async (name: string, file: string): Promise<{ file: CatalogueFile; signature: Buffer }> => {
      const url = `${directory}/${file}`
      const signature = await upstream.bytes(`${url}.sig`)
      const trust = { keys: [key], fingerprints, subject: url }
      const verify = async (path: string): Promise<void> => {
        const content = createReadStream(path)
        await verifyDetached(content, signature, trust).finally(() => content.destroy())
      }
      return { file: { name, url, verify }, signature }
    }
    const kernel = await signed(LIVE_FILES.kernel, 'flatcar_production_pxe.vmlinuz')
    const initrd = await signed(LIVE_FILES.initrd, 'flatcar_production_pxe_image.cpio.gz')
    // flatcar-install asks its mirror for VERSION/IMAGE and the signature beside it.
    const image = await signed(`${version}/${IMAGE}`, IMAGE)
    const files = [
      // A file that the node gets too must be the very one that was used here.
      { name: 'signing-key.asc', url: keyUrl, checksum: digestOf(key) },
      { name: `${image.file.name}.sig`, url: `${image.file.url}.sig`, checksum: digestOf(image.signature) },
      kernel.file,
      initrd.file,
      image.file,
    ]
    return { version, provisioner: 'ignition', method: 'flatcar', minimumDiskBytes: MINIMUM_DISK_BYTES, files }
  },
}
