// The upstream sites as their projects lay them out, each in a folder of one mirror.
import { createHash } from 'node:crypto'
import { createMessage, generateKey, sign } from 'openpgp'
import { FAMILIES } from '../../src/images/systems/families.ts'
import { tempDir } from './files.ts'
import { serveHttp } from './memory-registry.ts'

export const hex = (algorithm: string, content: string | Buffer) => createHash(algorithm).update(content).digest('hex')

export const newSigner = () =>
  generateKey({ userIDs: [{ name: 'Builds' }], subkeys: [{ sign: true }], format: 'object' })

export async function signatureOf(content: string, { privateKey }: any) {
  const message = await createMessage({ binary: Buffer.from(content) })
  return Buffer.from(await sign({ message, signingKeys: privateKey, detached: true, format: 'binary' }))
}

export function debianSite(version: string, image: Buffer, architecture = 'amd64') {
  const stem = `debian-13-generic-${architecture}`
  const file = `${stem}-${version}.tar.xz`
  const items = [
    { kind: 'Build', data: { info: { version } } },
    { kind: 'Upload', data: { ref: `trixie/${version}/${stem}-${version}.raw` } },
    { kind: 'Upload', data: { ref: `trixie/${version}/${file}` } },
  ]
  const decoy = `${hex('sha512', 'other')}  ${file.replace('generic', 'genericcloud')}`
  return {
    [`/debian/trixie/latest/${stem}.json`]: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
    [`/debian/trixie/${version}/SHA512SUMS`]: `${decoy}\n${hex('sha512', image)}  ${file}\n`,
    [`/debian/trixie/${version}/${file}`]: image,
  }
}

export function ubuntuSite(version: string, image: Buffer, architecture = 'amd64') {
  const file = `ubuntu-24.04-server-cloudimg-${architecture}.img`
  const release = '/ubuntu/releases/noble/release'
  const decoy = `${hex('sha256', 'other')} *${file}.manifest`
  return {
    [`${release}/unpacked/build-info.txt`]: `serial=${version}\norig_prefix=noble-server-cloudimg\nsuite=noble\n`,
    [`${release}-${version}/SHA256SUMS`]: `${decoy}\n${hex('sha256', image)} *${file}\n`,
    [`${release}-${version}/${file}`]: image,
  }
}

export async function flatcarSite(version: string, signer: any, board = 'stable/amd64-usr') {
  const site: Record<string, string | Buffer> = {
    '/flatcar/Flatcar_Image_Signing_Key.asc': signer.publicKey.armor(),
    [`/flatcar/${board}/current/version.txt`]: `FLATCAR_BUILD=1\nFLATCAR_VERSION=${version}\n`,
  }
  for (const name of ['pxe.vmlinuz', 'pxe_image.cpio.gz', 'image.bin.bz2']) {
    const path = `/flatcar/${board}/${version}/flatcar_production_${name}`
    site[path] = `${name} of ${version}`
    site[`${path}.sig`] = await signatureOf(`${name} of ${version}`, signer)
  }
  return site
}

export function fcosSite(version: string, architecture = 'x86_64', stream = 'stable') {
  const directory = `/prod/streams/${stream}/builds/${version}/${architecture}`
  const [site, pxe, images]: Record<string, any>[] = [{}, {}, {}] as any
  for (const part of ['kernel', 'initramfs', 'rootfs']) {
    const path = `fedora-coreos-${version}-live-${part}.${architecture}${part === 'kernel' ? '' : '.img'}`
    const sha256 = hex('sha256', `${part} of ${version}`)
    site![`/fcos${directory}/${path}`] = `${part} of ${version}`
    pxe![part] = { location: `https://builds.coreos.fedoraproject.org${directory}/${path}`, sha256 }
    images![`live-${part}`] = { path, sha256 }
  }
  const architectures = { [architecture]: { artifacts: { metal: { release: version, formats: { pxe } } } } }
  return {
    ...site,
    [`/fcos/streams/${stream}.json`]: JSON.stringify({ stream, architectures }),
    [`/fcos${directory}/meta.json`]: JSON.stringify({ buildid: version, images }),
  }
}

/** Serves `files`, which a test may change, also from `afterRequest`. A number is a status to answer with. */
export async function catalogueMirror(files: Record<string, any>, afterRequest = () => {}) {
  const server = await serveHttp((request, response) => {
    const content = files[request.url!] ?? 404
    if (typeof content === 'number') response.writeHead(content).end()
    else response.writeHead(200, { 'content-length': Buffer.byteLength(content) }).end(content)
    afterRequest()
  })
  const cache = await tempDir()
  const url = `http://${server.host}`
  // A request that misses the mirror ends here too, and fails.
  const environment = { ...process.env }
  Object.assign(process.env, { HTTPS_PROXY: url, https_proxy: url, NO_PROXY: '', no_proxy: '' })
  return {
    url,
    paths: () => server.requests.map((request) => request.url),
    options: {
      cacheDir: cache.path,
      mirrors: Object.fromEntries(Object.keys(FAMILIES).map((name) => [name, `${url}/${name}`])),
      readSecret: async () => undefined,
      signal: new AbortController().signal,
      onProgress: () => {},
    },
    async [Symbol.asyncDispose]() {
      process.env = environment
      await server.stop()
      await cache[Symbol.asyncDispose]()
    },
  }
}
