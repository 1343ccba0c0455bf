// A Debian mirror in miniature, signed with a key of its own, with just the packages that the default image reads.
import { once } from 'node:events'
import { cp, writeFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { gunzipSync, gzipSync } from 'node:zlib'
import { createCleartextMessage, generateKey, sign } from 'openpgp'
import { packagePath } from '../../src/common/package-files.ts'
import { ensureDefaultImage } from '../../src/images/build/default-image.ts'
import { sha256 } from '../../src/images/files.ts'
import { tempDir } from './files.ts'
import { tarOf } from './oci.ts'

/** An ELF file that has only these sections. */
function elfOf(sections: Record<string, Buffer | string>) {
  const names = ['.shstrtab', ...Object.keys(sections)]
  const contents = [`${names.join('\0')}\0`, ...Object.values(sections)].map((content) => Buffer.from(content))
  const head = Buffer.alloc(64 * (1 + names.length))
  head.write('\x7fELF\x02\x01', 'latin1')
  head.writeUInt32LE(64, 0x28)
  head.writeUInt16LE(64, 0x3a)
  head.writeUInt16LE(names.length, 0x3c)
  let offset = head.length
  for (const [index, content] of contents.entries()) {
    const at = 64 * (1 + index)
    head.writeUInt32LE(contents[0]!.indexOf(`${names[index]}\0`), at)
    head.writeUInt32LE(offset, at + 0x18)
    head.writeUInt32LE(content.length, at + 0x20)
    offset += content.length
  }
  return Buffer.concat([head, ...contents])
}

export function programOf(libraries: string[], interpreter?: string) {
  const dynamic = Buffer.alloc(16 * (libraries.length + 1))
  let offset = 0
  for (const [index, name] of libraries.entries()) {
    dynamic.writeUInt32LE(1, 16 * index)
    dynamic.writeUInt32LE(offset, 16 * index + 8)
    offset += Buffer.byteLength(name) + 1
  }
  const strings = `${libraries.join('\0')}\0`
  return elfOf({ '.dynamic': dynamic, '.dynstr': strings, ...(interpreter && { '.interp': `${interpreter}\0` }) })
}

export const moduleOf = (...notes: string[]) => elfOf({ '.modinfo': notes.join('\0') })

type PackageFiles = Record<string, Buffer | string | { link: string }>

export async function debOf(files: PackageFiles) {
  const entries = Object.entries(files).map(([path, content]) =>
    typeof content === 'object' && 'link' in content
      ? { name: `./${path}`, type: 'symlink', linkname: content.link }
      : { name: `./${path}`, content },
  )
  const member = (name: string, data: Buffer) => [
    Buffer.from(`${name.padEnd(48)}${String(data.length).padEnd(10)}\`\n`),
    data,
    Buffer.alloc(data.length % 2, '\n'),
  ]
  const data = member('data.tar.gz', gzipSync(await tarOf(entries)))
  return Buffer.concat([Buffer.from('!<arch>\n'), ...member('debian-binary', Buffer.from('2.0')), ...data])
}

/** What Linux would make of an initrd, whose gzip members are told apart by trying where the next one may start. */
export function unpackInitrd(initrd: Buffer, files = new Map<string, { mode: number; content: Buffer }>()) {
  const aligned = (offset: number) => (offset + 3) & ~3
  for (let at = 0; at < initrd.length;) {
    if (initrd[at] === 0) at++
    else if (initrd[at] === 0x1f) {
      let next = at + 1
      for (; next < initrd.length; next++) {
        if (next % 4 === 0 && /^(?:1f8b0800|30373037)/.test(initrd.toString('hex', next, next + 4))) break
      }
      unpackInitrd(gunzipSync(initrd.subarray(at, next)), files)
      at = next
    } else {
      if (at % 4 !== 0 || initrd.toString('latin1', at, at + 6) !== '070701') throw new Error(`junk at byte ${at}`)
      const field = (index: number) => parseInt(initrd.toString('latin1', at + 6 + index * 8, at + 14 + index * 8), 16)
      const name = initrd.toString('utf8', at + 110, at + 109 + field(11))
      const start = aligned(at + 110 + field(11))
      if (name.includes('/') && !files.has(name.replace(/\/[^/]*$/, ''))) throw new Error(`${name} has no folder`)
      if (name !== 'TRAILER!!!') files.set(name, { mode: field(1), content: initrd.subarray(start, start + field(6)) })
      at = aligned(start + field(6))
    }
  }
  return files
}

export const newArchiveKey = () => generateKey({ userIDs: [{ name: 'Archive' }], format: 'object' })
const archiveKey = await newArchiveKey()

function packagesOf(architecture: string, kernel: string, key: typeof archiveKey) {
  const [cpu, efi, triplet] = architecture === 'amd64' ? ['x86_64', 'x64', 'x86_64'] : ['arm64', 'aa64', 'aarch64']
  const lib = `usr/lib/${triplet}-linux-gnu`
  const modules = `usr/lib/modules/${kernel}`
  const packages: Record<string, [depends: string, files: PackageFiles]> = {
    [`linux-image-${architecture}`]: [`linux-image-${kernel} (= 1)`, {}],
    [`linux-image-${kernel}`]: [
      'kmod',
      {
        [`boot/vmlinuz-${kernel}`]: `MZ ${kernel} ${architecture}`,
        [`${modules}/modules.builtin`]: '',
        [`${modules}/kernel/drivers/net/ethernet/nic.ko`]: moduleOf(
          'depends=nic-lib',
          'alias=pci:v1*',
          'firmware=nic.bin',
        ),
        [`${modules}/kernel/drivers/net/ethernet/mellanox/mlxsw/switch.ko`]: moduleOf('firmware=switch.bin'),
        [`${modules}/kernel/lib/nic-lib.ko`]: moduleOf('depends='),
        [`${modules}/kernel/sound/snd.ko`]: moduleOf('depends='),
      },
    ],
    'shim-signed': ['', { [`usr/lib/shim/shim${efi}.efi.signed`]: 'shim' }],
    [`grub-efi-${architecture}-signed`]: ['', { [`usr/lib/grub/${cpu}-efi-signed/grubnet${efi}.efi.signed`]: 'grub' }],
    ipxe: ['', { 'usr/lib/ipxe/undionly.kpxe': 'ipxe' }],
    isolinux: ['', { 'usr/lib/ISOLINUX/isolinux.bin': 'isolinux' }],
    'syslinux-common': ['', { 'usr/lib/syslinux/modules/bios/ldlinux.c32': 'ldlinux' }],
    busybox: ['libc6 (>= 2)', { 'usr/bin/busybox': programOf(['libc.so.6'], '/lib64/ld.so') }],
    curl: ['libcurl:any | other, perl', { 'usr/bin/curl': programOf(['libcurl.so.4']), 'usr/bin/wcurl': '' }],
    fdisk: ['', { 'sbin/sfdisk': programOf([]) }],
    libcurl: [
      'libc6',
      { [`${lib}/libcurl.so.4`]: { link: 'libcurl.so.4.8' }, [`${lib}/libcurl.so.4.8`]: programOf([]) },
    ],
    libc6: [
      '',
      Object.fromEntries(['libc.so.6', 'ld.so', 'libm.so.6'].map((name) => [`${lib}/${name}`, programOf([])])),
    ],
    perl: ['', {}],
    'firmware-nic': ['', { 'usr/lib/firmware/nic.bin': 'nic', 'usr/lib/firmware/switch.bin': 'switch' }],
    'debian-archive-keyring': [
      '',
      { 'usr/share/keyrings/debian-archive-keyring.pgp': Buffer.from(key.publicKey.write()) },
    ],
  }
  return Object.entries(packages)
}

async function archiveFiles({ key = archiveKey, kernel = '6.1', fields = {} }) {
  const files = new Map<string, Buffer>()
  const sums: string[] = []
  for (const architecture of ['amd64', 'arm64']) {
    const lists = { main: '', 'non-free-firmware': '' }
    for (const [name, [depends, content]] of packagesOf(architecture, kernel, key)) {
      const [path, deb] = [`pool/${name}_1+b1_${architecture}.deb`, await debOf(content)]
      files.set(path, deb)
      lists[name.startsWith('firmware') ? 'non-free-firmware' : 'main'] +=
        `Package: ${name}\nVersion: ${kernel}\nDepends: ${depends}\n` +
        `Filename: ${path}\nSize: ${deb.length}\nSHA256: ${sha256(deb)}\n\n`
    }
    for (const [component, text] of Object.entries(lists)) {
      const [path, list] = [`${component}/binary-${architecture}/Packages.gz`, gzipSync(text)]
      files.set(`dists/trixie/${path}`, list)
      sums.push(` ${sha256(list)} ${list.length} ${path}`)
    }
  }
  const header = Object.entries({ Codename: 'trixie', Version: '13.1', Date: '1 Sep 2025 00:00:00 UTC', ...fields })
  const text = [...header.map((field) => field.join(': ')), 'SHA256:', ...sums].join('\n')
  const signed = await sign({ message: await createCleartextMessage({ text }), signingKeys: key.privateKey })
  return files.set('dists/trixie/InRelease', Buffer.from(signed))
}

/** A mirror on loopback, with a cache, an apt folder and templates of its own. It also answers as a proxy. */
export async function debianMirror() {
  const dir = await tempDir({ 'keyring.gpg': archiveKey.publicKey.write(), 'apt/sources.list': '' })
  await cp(packagePath('templates'), dir.join('templates'), { recursive: true })
  await writeFile(dir.join('templates/installer/programs.txt'), '# A comment\ncurl /usr/bin/curl\n')
  await writeFile(dir.join('templates/netboot/firmware.txt'), 'firmware-nic\n')
  const state = { files: await archiveFiles({}), requests: [] as string[], authorization: '' }
  const server = createServer((request, response) => {
    const path = decodeURIComponent(new URL(request.url!, 'http://localhost').pathname).replace(/^\/debian\//, '')
    state.requests.push(path)
    state.authorization = request.headers.authorization ?? ''
    response.writeHead(state.files.has(path) ? 200 : 404).end(state.files.get(path))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const origin = `http://127.0.0.1:${(server.address() as { port: number }).port}`
  const url = `${origin}/debian`
  const host = {
    aptDir: dir.join('apt'),
    lastMirror: `${origin}/last`,
    keyring: dir.join('keyring.gpg'),
    fingerprints: [archiveKey.publicKey.getFingerprint()],
    templates: dir.join('templates'),
  }
  const defaults = { cacheDir: dir.join('cache'), architecture: 'amd64' as const, mirror: url, env: {}, retryMs: 1 }
  return Object.assign(state, {
    dir,
    origin,
    url,
    publish: async (release: Parameters<typeof archiveFiles>[0]) => (state.files = await archiveFiles(release)),
    build: (options: Record<string, any> = {}) =>
      ensureDefaultImage({ ...defaults, ...options, host: { ...host, ...options.host } }),
    async [Symbol.asyncDispose]() {
      server.close()
      await dir[Symbol.asyncDispose]()
    },
  })
}
