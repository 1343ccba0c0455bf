// Writes default images as an OCI layout (OCI Image Format Specification, "Image Layout").
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { pack } from 'tar-stream'
import { errorCode, errorMessage, InputError, OperatorError } from '../../common/errors.ts'
import { parseObject, textField } from '../../common/json.ts'
import { flush, readSmallFile } from '../files.ts'
import { LIMITS } from '../limits.ts'
import { digestOf } from '../manifest.ts'
import type { DefaultImage } from './default-image.ts'
import { readFolder } from './recipe.ts'

const OCI = 'application/vnd.oci.image'
const TITLE_KEY = 'org.opencontainers.image.title'
const TITLE = 'metalman default netboot image'
const PARTIAL = '.metalman-partial'
const OWN_NAMES = new Set(['blobs', 'index.json', 'oci-layout', PARTIAL, 'lost+found'])

/** Fails unless the folder is absent, empty, or an earlier export, which is all that an export may replace. */
export async function checkExportFolder(folder: string): Promise<void> {
  const refuse = (fault: string): InputError =>
    new InputError('bad-export', `cannot export to ${folder}: ${fault}`, { hint: 'name a new or empty folder' })
  const names = await readdir(folder).catch((error: unknown) => {
    if (errorCode(error) === 'ENOENT') return []
    throw refuse(errorCode(error) === 'ENOTDIR' ? 'it is not a folder' : errorMessage(error))
  })
  const index = await readSmallFile(join(folder, 'index.json'), LIMITS.documentBytes)
  const { annotations, manifests } = parseObject(index?.toString() ?? '') ?? {}
  const isOurs = textField(annotations, TITLE_KEY) === TITLE && Array.isArray(manifests) && manifests.length === 1
  if (names.some((name) => !OWN_NAMES.has(name)) || (index && !isOurs)) throw refuse('it holds other files')
}

/** Not compressed, as nearly all of it is already. */
async function layerOf(root: string): Promise<Buffer> {
  const tar = pack()
  for (const [name, content] of await readFolder(root)) {
    tar.entry({ name: `disk/${name}`, mode: 0o644, mtime: new Date(0) }, content)
  }
  tar.finalize()
  return buffer(tar)
}

function json(value: object): Buffer {
  return Buffer.from(JSON.stringify(value))
}

async function writeLayout(folder: string, images: DefaultImage[]): Promise<void> {
  const blobs = join(folder, 'blobs', 'sha256')
  const written = new Set<string>()
  const put = async (path: string, content: Buffer): Promise<void> => {
    await writeFile(join(folder, PARTIAL), content, { flush: true })
    await rename(join(folder, PARTIAL), path)
  }
  const addBlob = async (
    type: string,
    content: Buffer,
  ): Promise<{ mediaType: string; digest: string; size: number }> => {
    const digest = digestOf(content)
    const name = digest.replace('sha256:', '')
    await put(join(blobs, name), content)
    written.add(name)
    return { mediaType: `${OCI}.${type}`, digest, size: content.length }
  }
  const document = (type: string, fields: object): Buffer =>
    json({ schemaVersion: 2, mediaType: `${OCI}.${type}`, ...fields })

  const replacesExport = (await readSmallFile(join(folder, 'index.json'), LIMITS.documentBytes)) !== undefined
  await mkdir(blobs, { recursive: true })
  const manifests: object[] = []
  for (const { root, architecture } of images) {
    const platform = { os: 'linux', architecture }
    const layer = await addBlob('layer.v1.tar', await layerOf(root))
    const config = await addBlob(
      'config.v1+json',
      json({ ...platform, rootfs: { type: 'layers', diff_ids: [layer.digest] } }),
    )
    const manifest = await addBlob('manifest.v1+json', document('manifest.v1+json', { config, layers: [layer] }))
    manifests.push({ ...manifest, platform })
  }
  // An index even for one architecture, so that a machine of the other is refused rather than sent a wrong kernel.
  const top = await addBlob('index.v1+json', document('index.v1+json', { manifests }))
  await flush(blobs)
  await put(join(folder, 'oci-layout'), json({ imageLayoutVersion: '1.0.0' }))
  const tagged = { ...top, annotations: { 'org.opencontainers.image.ref.name': 'latest' } }
  await put(
    join(folder, 'index.json'),
    document('index.v1+json', { manifests: [tagged], annotations: { [TITLE_KEY]: TITLE } }),
  )
  await flush(folder)
  if (replacesExport) for (const name of await readdir(blobs)) if (!written.has(name)) await rm(join(blobs, name))
}

/** The index is written last, so an export that is cut short leaves the earlier one usable. */
export async function exportImages(folder: string, images: DefaultImage[]): Promise<void> {
  await checkExportFolder(folder)
  try {
    await writeLayout(folder, images)
  } catch (cause) {
    await rm(join(folder, PARTIAL), { force: true }).catch(() => {})
    throw new OperatorError('export-failed', `cannot export to ${folder}: ${errorMessage(cause)}`, {
      hint: 'name a writable folder with room for 100 MB an architecture',
      cause,
    })
  }
}
