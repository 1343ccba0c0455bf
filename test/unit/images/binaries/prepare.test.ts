import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { binaryPath, prepareBinaries } from '../../../../src/images/binaries/prepare.ts'
import { tempDir } from '../../../support/files.ts'

const NAMES = ['kubeadm', 'kubelet', 'kubectl']
const sha256 = (text: string) => createHash('sha256').update(text).digest('hex')
const programs = (folder: string) => Object.fromEntries(NAMES.map((name) => [`${folder}/${name}`, `the ${name}`]))

function prepare(source: string, cacheDir: string) {
  const options = { cacheDir, signal: new AbortController().signal, onProgress() {} }
  return prepareBinaries({ version: 'v1.34.3', architecture: 'amd64', source }, options)
}

async function startMirror(changes = {}) {
  const published = programs('/k8s/release/v1.34.3/bin/linux/amd64')
  const sums = Object.entries(published).map(([path, text]) => [`${path}.sha256`, sha256(text)])
  const [files, asked] = [{ ...published, ...Object.fromEntries(sums), ...changes }, [] as string[]]
  const server = createServer(({ url = '' }, response) => {
    asked.push(url)
    response.writeHead(url in files ? 200 : 404).end(files[url])
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const url = `http://127.0.0.1:${(server.address() as any).port}/k8s/`
  return { url, asked, [Symbol.dispose]: () => server.close().closeAllConnections() }
}

test('a mirror is asked once, and again only for a copy that was damaged', async () => {
  using mirror = await startMirror()
  await using cache = await tempDir()
  const binaries = await prepare(mirror.url, cache.path)
  const kubelet = binaryPath(cache.path, sha256('the kubelet'))
  await writeFile(kubelet, 'rotten')
  mirror.asked.length = 0

  expect(await prepare(mirror.url, cache.path)).toEqual(binaries)

  expect(binaries.map(({ name }) => name)).toEqual(NAMES)
  expect(mirror.asked.filter((url) => url.includes('/bin/')).map((url) => url.split('/').at(-1))).toEqual([
    'kubelet.sha256',
    'kubelet',
  ])
  expect(await readFile(kubelet, 'utf8')).toBe('the kubelet')
})

test('a download that does not match its digest is refused', async () => {
  using mirror = await startMirror({ '/k8s/release/v1.34.3/bin/linux/amd64/kubelet': 'something else' })
  await using cache = await tempDir()

  await expect(prepare(mirror.url, cache.path)).rejects.toMatchObject({ code: 'checksum-mismatch' })
})

const elf = (machine: number, text: string) =>
  Buffer.from(`\x7fELF${'\0'.repeat(14)}${String.fromCharCode(machine)}\0${text}`, 'latin1')

test.each([
  [{ 'bin/v1.34.3/amd64/kubelet': elf(0xb7, 'v1.34.3') }, /is not built for amd64/],
  [{ 'bin/v1.34.3/kubelet': elf(0x3e, 'v1.33.4') }, /is not kubelet v1.34.3/],
  [{ 'bin/kubelet.sha256': sha256('another') }, /the SHA-256 of .*kubelet is/],
])("a folder's wrong program is refused: %#", async (more, fault) => {
  await using dir = await tempDir({ ...programs('bin'), ...more })

  await expect(prepare(dir.join('bin'), dir.join('cache'))).rejects.toThrow(fault)
})
