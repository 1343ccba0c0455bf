import { randomBytes } from 'node:crypto'
import { readdir, readFile, rm, stat } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { BIN, cleanEnvironment, metalmanIn } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'
import { createNetwork } from '../support/netns.ts'
import { startServePxe } from '../support/serve.ts'
import { until } from '../support/wait.ts'

const SERVER = '10.77.0.1'
const CLIENT = '10.77.0.10/24'
const MAC = '52:54:00:00:00:01'
const CURL_HTTP_ERROR = 22
const CURL_TFTP_NOT_FOUND = 68
const kernel = randomBytes(1_000_000)
/** For nftables. */
const ackOf = (block: number) => `meta l4proto udp @th,64,32 ${0x40000 + block}`

/** `serve-pxe` on a wildcard bind, and one registered machine on its link. */
async function startRack({ files = {}, args = [] as string[], prepare = async (_network: any) => {} } = {}) {
  const dir = await tempDir({ 'image/kernel': kernel, ...files })
  const network = await createNetwork(`${SERVER}/24`)
  const dispose = async () => {
    await network[Symbol.asyncDispose]()
    await dir[Symbol.asyncDispose]()
  }
  try {
    const stateDir = dir.join('state')
    const host = await network.addHost({ address: CLIENT, mac: MAC })
    await prepare(network)
    const create = ['machine', 'create', 'n1', '--mac', MAC, '--ip', CLIENT]
    const created = await metalmanIn(stateDir)([...create, '--netboot-image', `dir:${dir.join('image')}`])
    expect(created).toMatchObject({ status: 0 })
    const flags = ['--log-format', 'json', '--dhcp-mode', 'off', ...args]
    const server = await startServePxe({ stateDir, namespace: network, args: flags })
    const copy = dir.join('copy')

    /** Runs a client that writes to `copy`, compares the result, and gives what the client printed. */
    async function expectDownload(expected: Buffer, program: string, clientArgs: string[]) {
      await rm(copy, { force: true })
      const result = await host.run(program, clientArgs)
      expect(result).toMatchObject({ status: 0 })
      expect((await readFile(copy)).equals(expected)).toBe(true)
      return result.stdout + result.stderr
    }
    return {
      network,
      host,
      server,
      stateDir,
      copy,
      expectDownload,
      curl: (expected: Buffer, ...rest: string[]) =>
        expectDownload(expected, 'curl', ['--noproxy', '*', '-fsS', '-m', '60', '-o', copy, ...rest]),
      atftp(options: string[], address = SERVER) {
        const asked = options.flatMap((option) => ['--option', option])
        return expectDownload(kernel, 'atftp', [...asked, '--trace', '-g', '-r', 'kernel', '-l', copy, address])
      },
      filter: (hook: string, rule: string) =>
        host.mustRun('nft', [
          `add table ip t; add chain ip t ${hook} { type filter hook ${hook} priority 0; ${rule}; }`,
        ]),
      [Symbol.asyncDispose]: dispose,
    }
  } catch (error) {
    await dispose()
    throw error
  }
}

test('curl fetches over TFTP and HTTP, and resumes a download', async () => {
  await using rack = await startRack({ files: { 'image/empty': '' } })
  const http = `http://${SERVER}:8880`
  for (const base of [`tftp://${SERVER}`, http]) {
    await rack.curl(kernel, `${base}/kernel`)
    await rack.curl(Buffer.alloc(0), `${base}/empty`)
    const absent = await rack.host.run('curl', ['--noproxy', '*', '-f', `${base}/absent`])
    expect(absent.status).toBe(base === http ? CURL_HTTP_ERROR : CURL_TFTP_NOT_FOUND)
  }
  await rack.curl(kernel.subarray(0, 1000), '-r', '0-999', `${http}//kernel`)
  await rack.host.mustRun('curl', ['--noproxy', '*', '-f', '-C', '-', '-o', rack.copy, `${http}/kernel`])
  expect((await readFile(rack.copy)).equals(kernel)).toBe(true)
})

test('tftp-hpa fetches over 32 MiB at 512 bytes a block, and text as netascii', async () => {
  const initrd = randomBytes(33 * 2 ** 20)
  const menu = Buffer.from('one\ntwo\r\nthree\r'.repeat(10_000))
  await using rack = await startRack({ files: { 'image/initrd': initrd, 'image/menu': menu } })
  await rack.expectDownload(initrd, 'tftp', ['-m', 'binary', SERVER, '-c', 'get', 'initrd', rack.copy])
  await rack.expectDownload(menu, 'tftp', ['-m', 'netascii', SERVER, '-c', 'get', 'menu', rack.copy])
})

test.each([1, 8, 16])('atftp with window %i survives 1%% loss each way', async (window) => {
  await using rack = await startRack()
  for (const hook of ['input', 'output']) {
    await rack.filter(hook, 'meta l4proto udp numgen inc mod 100 == 20 counter drop')
  }
  const trace = await rack.atftp(['blksize 1468', `windowsize ${window}`])
  expect(trace).toMatch(new RegExp(`received OACK.*windowsize: ${window}`))
  expect((await rack.host.mustRun('nft', ['list ruleset'])).match(/counter packets [1-9]/g)).toHaveLength(2)
})

test('with 5% of all packets lost, files arrive whole by both protocols', async () => {
  await using rack = await startRack()
  // atftp gives up when its own firewall refuses the request, and at the second OACK, which a lost ACK 0 draws.
  await rack.filter('output', `udp dport 69 accept; ${ackOf(0)} accept`)
  for (const hook of ['input', 'output']) await rack.filter(hook, 'numgen random mod 20 == 0 counter drop')
  await rack.atftp(['blksize 1468', 'windowsize 4'])
  await rack.curl(kernel, `http://${SERVER}:8880/kernel`)
  expect((await rack.host.mustRun('nft', ['list ruleset'])).match(/counter packets [1-9]/g)).toHaveLength(2)
}, 180_000)

test('atftp, which repeats a twice lost ACK only after 5 s of silence, is given that silence', async () => {
  await using rack = await startRack()
  await rack.filter('output', `${ackOf(8)} numgen inc mod 100 < 2 drop`)
  expect(await rack.atftp(['blksize 1468', 'windowsize 4'])).toContain('timeout')
}, 60_000)

test('where the kernel will not cut a window up, its blocks go one by one', async () => {
  await using rack = await startRack({ args: ['--tftp-max-block-size', '4000'] })
  expect(await rack.atftp(['blksize 4000', 'windowsize 4'])).toMatch(/received OACK.*blksize: 4000/)
})

test('a download outlasts a link that goes down; clients that never read and vanish leave nothing open', async () => {
  const initrd = randomBytes(30_000_000)
  await using rack = await startRack({ files: { 'image/initrd': initrd } })
  const descriptors = async () => (await readdir(`/proc/${rack.server.pid}/fd`)).length
  await rack.curl(initrd, `http://${SERVER}:8880/initrd`)
  const before = await descriptors()
  const script = `for (let n = 0; n < 50; n++)
      net.connect(8880, '${SERVER}').pause().write('GET /initrd HTTP/1.1\\r\\n\\r\\n')
    setInterval(() => {}, 1000)`
  const idle = rack.host.start(process.execPath, ['-e', script])
  await until('their downloads', async () => (await descriptors()) >= before + 100)

  const slow = rack.curl(initrd, '--limit-rate', '10M', `http://${SERVER}:8880/initrd`)
  await until(
    'its first bytes',
    async () => (await stat(rack.copy).catch(() => ({ size: Infinity }))).size < initrd.length,
  )
  for (const state of ['down', 'up']) await rack.network.ip('link', 'set', 'br0', state).then(() => sleep(500))
  await slow
  await idle.stop('SIGKILL')

  await until('the descriptors to be closed', async () => (await descriptors()) <= before)
})

test.each([
  [1500, 1468],
  [1420, 1388],
])('on a link with MTU %i a larger block size is answered with %i', async (mtu, blockSize) => {
  await using rack = await startRack({ prepare: (network) => network.ip('link', 'set', 'br0', 'mtu', String(mtu)) })
  expect(await rack.atftp(['blksize 9000'])).toMatch(new RegExp(`received OACK.*blksize: ${blockSize}`))
})

test('replies come from the address that was asked, also one that is added later', async () => {
  const addAddress = (network: any, address: string) => network.ip('address', 'add', `${address}/24`, 'dev', 'br0')
  await using rack = await startRack({ prepare: (network) => addAddress(network, '10.77.0.2') })
  for (const address of ['10.77.0.2', '10.77.0.3']) {
    await rack.host.mustRun('nft', ['flush ruleset'])
    await rack.filter('input', `meta l4proto udp ip saddr != ${address} drop`)
    if (address === '10.77.0.3') await addAddress(rack.network, address)
    await rack.atftp([], address)
  }
})

test('single-port mode gets through a firewall that admits only port 69', async () => {
  await using rack = await startRack({ args: ['--tftp-single-port'] })
  await rack.filter('input', 'udp sport != 69 drop')
  await rack.atftp(['windowsize 4'])
})

test('a request to the broadcast address is ignored', async () => {
  await using rack = await startRack({ args: ['--log-level', 'debug'] })
  const script = `const socket = dgram.createSocket('udp4').on('message', () => process.exit(1)).bind(() => {
    socket.setBroadcast(true)
    socket.send('\\0\\x01kernel\\0octet\\0', 69, '10.77.0.255', () => setTimeout(process.exit, 500))
  })`
  await rack.host.mustRun(process.execPath, ['-e', script])
  await until('the reason in the log', () => rack.server.events().some(({ type }) => type === 'unknown-destination'))
})

test('a second server cannot share the wildcard TFTP port unnoticed', async () => {
  await using rack = await startRack()
  const args = [BIN, 'serve-pxe', '--dhcp-mode', 'off', '--http-port', '0', '--https-port', '0', '--health-port', '0']
  const env = cleanEnvironment(`${rack.stateDir}-second`)
  const second = await rack.network.run(process.execPath, args, { env, timeout: 20_000 })
  expect(second).toMatchObject({ status: 1, stderr: expect.stringContaining('0.0.0.0:69/udp') })
})
