import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import { createServer as createHttpsServer } from 'node:https'
import { type AddressInfo, createServer as createTcpServer, type Server, type Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import type { TLSSocket } from 'node:tls'
import fc from 'fast-check'
import { getGlobalDispatcher, ProxyAgent, setGlobalDispatcher } from 'undici'
import { fetchFingerprint, openRedfishService } from '../../../src/bmc/redfish/client.ts'
import type { Limits } from '../../../src/bmc/redfish/limits.ts'
import { type Reply, Wording } from '../../../src/bmc/redfish/reply.ts'
import { parseObject } from '../../../src/common/json.ts'
import type { RedfishConnection } from '../../../src/bmc/redfish/service.ts'
import { BEGINNING_OF_TIME, createAuthority, END_OF_TIME } from '../../../src/common/certificates.ts'
import { OperatorError } from '../../../src/common/errors.ts'
import type { Behaviour } from '../../../src/lab/redfish/behaviours.ts'
import { BMC_LOGIN, bmcCertificate, startBmc } from '../../support/bmc.ts'
import { until } from '../../support/wait.ts'

const ROOT = '/redfish/v1/'
const SYSTEMS = '/redfish/v1/Systems'
const SYSTEM = `${SYSTEMS}/1`
const RESET = `${SYSTEM}/Actions/ComputerSystem.Reset`
const PXE = { Boot: { BootSourceOverrideTarget: 'Pxe', BootSourceOverrideEnabled: 'Once' } }
const ON = { ResetType: 'On' }
const NEVER = new AbortController().signal

type Bmc = Awaited<ReturnType<typeof startBmc>>

function open({ url }: { url: string }, options: Partial<RedfishConnection> = {}, limits: Partial<Limits> = {}) {
  const warnings: string[] = []
  const connection = {
    label: 'BMC of n1',
    origin: url,
    ...BMC_LOGIN,
    signal: NEVER,
    warn: (message: string) => void warnings.push(message),
    checkFingerprint: async () => {},
    ...options,
  }
  return { ...openRedfishService(connection, { firstPauseMs: 2, longestPauseMs: 20, ...limits }), warnings }
}

const bmcThat = (...behaviours: Behaviour[]) => startBmc({ behaviours })
const sent = (bmc: Bmc, method: string) => bmc.requests.filter((request) => request.method === method)
const saying = (code: string, words: string) => ({ code, message: expect.stringContaining(words) })

async function listen(server: Server, scheme: string) {
  const sockets: Socket[] = []
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    url: `${scheme}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    sockets,
    async [Symbol.asyncDispose]() {
      for (const socket of sockets) socket.destroy()
      await new Promise((resolve) => server.close(resolve))
    },
  }
}

type Answer = [status: number, body?: object | string, headers?: object] | 'hang' | 'drop'

/** For exchanges that no emulated behaviour gives. Each request takes its next answer, and the last one repeats. */
async function scripted(script: Record<string, Answer[]>) {
  const answers: Record<string, Answer[]> = {
    [`GET ${ROOT}`]: [[200, { Links: { Sessions: { '@odata.id': '/s' } } }]],
    'POST /s': [[201, {}, { 'X-Auth-Token': 'the-token', Location: '/s/1' }]],
    'DELETE /s/1': [[204]],
    ...script,
  }
  const log: string[] = []
  const count = (line: string) => log.filter((each) => each === line).length
  const serve = (request: IncomingMessage, response: ServerResponse) => {
    const line = `${request.method} ${request.url}`
    const answer = answers[line]?.[count(line)] ?? answers[line]?.at(-1) ?? [404]
    log.push(line)
    if (answer === 'drop') response.destroy()
    else if (answer !== 'hang') {
      const [status, body, headers] = answer
      response.writeHead(status, { ...headers }).end(typeof body === 'object' ? JSON.stringify(body) : body)
    }
  }
  return { ...(await listen(createServer(serve), 'http')), log, count }
}

describe('TLS', () => {
  test('one connection, and so one check of the fingerprint, serves requests that follow each other', async () => {
    await using bmc = await startBmc()
    const seen: string[] = []
    const service = open(bmc, { checkFingerprint: async (fingerprint) => void seen.push(fingerprint) })
    await service.patch(SYSTEM, PXE)
    await service[Symbol.asyncDispose]()
    expect(seen).toEqual([bmc.fingerprint])
  })

  test('nothing is written while a fingerprint is being checked, nor after it was refused', async () => {
    await using bmc = await startBmc()
    const refusal = new OperatorError('bmc-certificate', 'not the pinned one')
    await using service = open(bmc, { checkFingerprint: () => sleep(100).then(() => Promise.reject(refusal)) })
    await expect(service.get(SYSTEM)).rejects.toBe(refusal)
    expect(bmc.requests).toEqual([])
  })

  test('every connection shows its certificate, so one that changes after the root gets no password', async () => {
    const [first, second] = await Promise.all([bmcCertificate(), bmcCertificate()])
    const ticketKeys = Buffer.alloc(48, 1)
    const resumed: boolean[] = []
    const server = createHttpsServer({ ...first.tls, ticketKeys }, (request, response) => {
      resumed.push((request.socket as TLSSocket).isSessionReused())
      server.setSecureContext({ ...second.tls, ticketKeys })
      response.writeHead(200, { Connection: 'close' }).end('{"Links":{"Sessions":{"@odata.id":"/s"}}}')
    })
    await using bmc = await listen(server, 'https')
    const checkFingerprint = async (fingerprint: string) => {
      if (fingerprint !== first.fingerprint) throw new OperatorError('bmc-certificate', fingerprint)
    }
    await using service = open(bmc, { checkFingerprint })
    await expect(service.get(SYSTEM)).rejects.toMatchObject(saying('bmc-certificate', second.fingerprint))
    expect(resumed).toEqual([false])
  })

  test('with a CA nothing is pinned', async () => {
    await using bmc = await startBmc()
    await using service = open(bmc, { caBundle: bmc.ca, checkFingerprint: () => Promise.reject(new Error('asked')) })
    expect(await service.get(SYSTEM)).toMatchObject({ Id: '1' })
  })

  test.each(['another CA', 'a file with no certificate'])('nothing is sent when the CA is %s', async (kind) => {
    await using bmc = await startBmc()
    await using service = open(bmc, { caBundle: kind === 'another CA' ? (await bmcCertificate()).ca : '' })
    await expect(service.get(SYSTEM)).rejects.toMatchObject(saying('bmc-certificate', 'CA does not vouch'))
    expect(bmc.requests).toEqual([])
  })

  const selfSigned = (keyType?: 'rsa-2048') =>
    createAuthority({ commonName: 'factory', notBefore: BEGINNING_OF_TIME, notAfter: END_OF_TIME, keyType })

  test("a CA's certificate for another name is refused", async () => {
    const { certificate, key } = await selfSigned()
    await using bmc = await startBmc({ tls: { cert: certificate, key } })
    await using service = open(bmc, { caBundle: certificate })
    await expect(service.root()).rejects.toMatchObject(saying('bmc-certificate', 'does not match'))
  })

  test.each([
    ['TLS 1.0', { minVersion: 'TLSv1', maxVersion: 'TLSv1', ciphers: 'DEFAULT:@SECLEVEL=0' }],
    ['RSA key exchange', { maxVersion: 'TLSv1.2', ciphers: 'AES128-SHA' }],
  ] as const)('firmware with only %s fails the handshake unless weak TLS is allowed', async (_name, old) => {
    const { certificate, key } = await selfSigned('rsa-2048')
    await using bmc = await startBmc({ tls: { cert: certificate, key, ...old } })
    await using strict = open(bmc)
    await expect(strict.root()).rejects.toMatchObject({
      ...saying('bmc-unreachable', 'failed the TLS handshake'),
      hint: expect.stringContaining('weak'),
    })
    await using weak = open(bmc, { weakTls: true })
    expect(await weak.get(SYSTEM)).toMatchObject({ Id: '1' })
  })

  test('fetching a fingerprint sends no request', async () => {
    await using bmc = await startBmc()
    expect(await fetchFingerprint({ origin: bmc.url, signal: NEVER })).toBe(bmc.fingerprint)
    expect(bmc.requests).toEqual([])
    const plain = fetchFingerprint({ origin: bmc.url.replace('https', 'http'), signal: NEVER })
    await expect(plain).rejects.toMatchObject(saying('bmc-unsupported', 'has no certificate'))
  })

  test('a handshake that hangs times out or is aborted, and its socket is closed', async () => {
    await using bmc = await listen(
      createTcpServer((socket) => socket.resume()),
      'https',
    )
    await using service = open(bmc, {}, { requestMs: 100 })
    await expect(service.root()).rejects.toMatchObject({ code: 'bmc-timeout', exitCode: 3 })
    const stop = new AbortController()
    const fetching = fetchFingerprint({ origin: bmc.url, signal: stop.signal })
    await until('the second connection', () => bmc.sockets.length === 2)
    stop.abort('stopped')
    await expect(fetching).rejects.toBe('stopped')
    await until('the sockets to close', () => bmc.sockets.every((socket) => socket.destroyed))
  })

  test('a closed port is unreachable', async () => {
    const bmc = await startBmc()
    await bmc[Symbol.asyncDispose]()
    await using service = open(bmc)
    await expect(service.root()).rejects.toMatchObject(saying('bmc-unreachable', 'BMC of n1 cannot be reached'))
  })
})

describe('authentication', () => {
  test.each<Behaviour>(['no-basic', 'odd-session-path', 'no-location', 'root-needs-login', 'redirects-writes'])(
    'parallel requests share one session, which is deleted at the end: %s',
    async (behaviour) => {
      await using bmc = await bmcThat(behaviour)
      const service = open(bmc)
      await Promise.all([service.get(SYSTEM), service.get(SYSTEM), service.members(SYSTEMS)])
      expect(bmc.state.sessions.size).toBe(1)
      await service[Symbol.asyncDispose]()
      expect([bmc.state.sessions.size, service.warnings]).toEqual([0, []])
    },
  )

  test.each<Behaviour>(['no-sessions', 'sessions-405'])('Basic is sent unchallenged: %s', async (behaviour) => {
    await using bmc = await bmcThat(behaviour)
    await using service = open(bmc)
    await service.get(SYSTEM)
    const reads = bmc.requests.filter(({ path }) => path === SYSTEM)
    expect(reads.map(({ headers }) => headers.authorization)).toEqual([expect.stringMatching(/^Basic /)])
  })

  test.each<Behaviour[]>([
    ['no-basic'],
    ['no-sessions'],
    ['sessions-405'],
    ['root-needs-login'],
    ['wrong-password-400'],
    ['wrong-password-400', 'no-sessions'],
  ])('a wrong password is tried once, however often the service is asked: %j', async (...behaviours) => {
    await using bmc = await bmcThat('locks-out', ...behaviours)
    await using service = open(bmc, { password: 'mistyped' })
    const refusal = saying('bmc-unauthorized', 'BMC of n1 refused user "admin"')
    const ask = () => expect(service.get(SYSTEM)).rejects.toMatchObject(refusal)
    await Promise.all([ask(), ask(), ask(), ask(), ask()])
    await ask()
    expect(bmc.state.failedLogins).toBe(1)
    await using right = open(bmc)
    expect(await right.get(SYSTEM)).toMatchObject({ Id: '1' })
  })

  test('three wrong passwords lock the emulated account', async () => {
    await using bmc = await bmcThat('locks-out')
    for (const password of ['one', 'two', 'three', BMC_LOGIN.password]) {
      await using service = open(bmc, { password })
      await expect(service.get(SYSTEM)).rejects.toMatchObject({ code: 'bmc-unauthorized' })
    }
  })

  test('a login that timed out is not repeated', async () => {
    await using bmc = await scripted({ 'POST /s': ['hang'] })
    await using service = open(bmc, {}, { requestMs: 500 })
    await expect(service.get('/a')).rejects.toMatchObject({ code: 'bmc-timeout' })
    await expect(service.get('/a')).rejects.toMatchObject({ code: 'bmc-timeout' })
    expect(bmc.count('POST /s')).toBe(1)
  })

  test('requests that find the session expired share one new login', async () => {
    await using bmc = await startBmc()
    const service = open(bmc)
    await service.get(SYSTEM)
    bmc.state.sessions.clear()
    await Promise.all([service.get(SYSTEM), service.get(SYSTEM), service.get(SYSTEMS)])
    await service[Symbol.asyncDispose]()
    expect([sent(bmc, 'POST').length, bmc.state.sessions.size, service.warnings]).toEqual([2, 0, []])
  })

  test('a BMC that refuses the new session too is not asked again', async () => {
    await using bmc = await scripted({ 'GET /a': [[401]] })
    await using service = open(bmc)
    await expect(service.get('/a')).rejects.toMatchObject(saying('bmc-unauthorized', 'a new session'))
    await expect(service.get('/a')).rejects.toMatchObject({ code: 'bmc-unauthorized' })
    expect(bmc.count('POST /s')).toBe(2)
  })

  test.each<[Behaviour, string]>([
    ['password-change-required', 'must be changed'],
    ['licence-missing', 'Not licensed'],
  ])('403 is not a wrong password: %s', async (behaviour, words) => {
    await using bmc = await bmcThat(behaviour)
    const service = open(bmc)
    await expect(service.get(SYSTEM)).rejects.toMatchObject({ ...saying('bmc-forbidden', words), status: 403 })
    await service[Symbol.asyncDispose]()
    expect(bmc.state.sessions.size).toBe(0)
  })

  test('when every session slot is taken, Basic authentication is used', async () => {
    await using bmc = await startBmc()
    for (let slot = 0; slot < 8; slot++) bmc.state.sessions.set(`token-${slot}`, `/taken/${slot}`)
    await using service = open(bmc)
    expect(await service.get(SYSTEM)).toMatchObject({ Id: '1' })
    expect(service.warnings).toEqual([expect.stringContaining('RAC0218')])
    expect(sent(bmc, 'POST')).toHaveLength(1)
  })

  test.each([0, 1, 2, 3])('an abort that lands during request %i leaves no session', async (index) => {
    const stop = new AbortController()
    let count = 0
    await using bmc = await startBmc({ replyDelayMs: 50, onRequest: () => count++ === index && stop.abort('Ctrl-C') })
    const service = open(bmc, { signal: stop.signal })
    await expect(service.patch(SYSTEM, PXE)).rejects.toBe('Ctrl-C')
    await service[Symbol.asyncDispose]()
    expect(sent(bmc, 'DELETE')).toHaveLength(Math.min(index, 1))
    expect([bmc.state.sessions.size, service.warnings]).toEqual([0, []])
  })

  test('disposal ends the requests under way and closes every connection', async () => {
    await using bmc = await scripted({ 'GET /a': ['hang'] })
    const service = open(bmc)
    const reads = Promise.allSettled(Array.from({ length: 10 }, () => service.get('/a')))
    await until('the reads', () => bmc.count('GET /a') === 4)
    await service[Symbol.asyncDispose]()
    expect(new Set((await reads).map(({ status }) => status))).toEqual(new Set(['rejected']))
    expect([bmc.count('GET /a'), bmc.count('DELETE /s/1')]).toEqual([4, 1])
    await until('the sockets to close', () => bmc.sockets.every((socket) => socket.destroyed))
  })

  test.each<[Behaviour, string]>([
    ['logout-fails', 'The session is stuck'],
    ['hangs', 'did not answer within 500ms'],
  ])('a failed logout is only a warning: %s', async (behaviour, words) => {
    await using bmc = await startBmc()
    const service = open(bmc, {}, { logoutMs: 500 })
    await service.get(SYSTEM)
    bmc.state.behaviours.add(behaviour)
    await service[Symbol.asyncDispose]()
    expect(service.warnings).toEqual([expect.stringContaining(words)])
  })

  test('a login that hangs does not hold up disposal', async () => {
    await using bmc = await scripted({ 'POST /s': ['hang'] })
    const service = open(bmc, {}, { logoutMs: 50 })
    const reading = service.get('/a').catch(() => 'ended')
    await until('the login', () => bmc.count('POST /s'))
    await service[Symbol.asyncDispose]()
    expect([await reading, service.warnings]).toEqual(['ended', [expect.stringContaining('may stay open')]])
  })

  test('a session that the BMC places at another address is deleted at ours', async () => {
    await using other = await scripted({})
    const login: Answer = [201, {}, { 'X-Auth-Token': 'the-token', Location: `${other.url}/s/1` }]
    await using bmc = await scripted({ 'POST /s': [login], 'GET /a': [[200, {}]] })
    const service = open(bmc)
    await service.get('/a')
    await service[Symbol.asyncDispose]()
    expect([bmc.count('DELETE /s/1'), other.sockets]).toEqual([1, []])
  })
})

describe('HTTP', () => {
  test('requests start at the root with its slash, carry the Redfish headers and add no query', async () => {
    await using bmc = await bmcThat('needs-root-slash')
    await using service = open(bmc)
    await service.members(SYSTEMS)
    await service.root()
    expect(bmc.requests.map(({ target }) => target)).toEqual([ROOT, `${ROOT}SessionService/Sessions`, SYSTEMS])
    for (const { headers } of bmc.requests) {
      expect(headers).toMatchObject({ accept: 'application/json', 'odata-version': '4.0' })
    }
  })

  test('an action without parameters has an empty object for its body', async () => {
    await using bmc = await startBmc()
    await using service = open(bmc)
    await expect(service.post(RESET, {})).rejects.toMatchObject({ status: 400 })
    expect(bmc.requests.at(-1)).toMatchObject({ body: {}, headers: { 'content-type': 'application/json' } })
  })

  test('a host name that the BMC refuses earns a hint', async () => {
    await using bmc = await bmcThat('rejects-host-names')
    await using service = open({ url: `https://localhost:${bmc.port}` })
    await expect(service.root()).rejects.toMatchObject({ status: 400, hint: expect.stringContaining('IP address') })
  })

  test("the process's proxy is not used", async () => {
    await using proxy = await scripted({})
    await using bmc = await startBmc()
    const before = getGlobalDispatcher()
    setGlobalDispatcher(new ProxyAgent(proxy.url))
    await using service = open(bmc)
    await service.get(SYSTEM).finally(() => setGlobalDispatcher(before))
    expect(proxy.sockets).toEqual([])
  })

  test.each<Behaviour>([
    'redirects-writes',
    'busy-after-change',
    'get-fails-once',
    'success-in-error',
    'reset-as-task',
    'task-404-at-first',
  ])('each write takes effect once: %s', async (behaviour) => {
    await using bmc = await bmcThat(behaviour)
    await using service = open(bmc)
    await service.patch(SYSTEM, PXE)
    await service.post(RESET, ON)
    expect([bmc.state.powerLog, service.warnings]).toEqual([['On Pxe'], []])
  })

  test('a redirect to another port is reported', async () => {
    await using bmc = await bmcThat('redirects-elsewhere')
    await using service = open(bmc)
    await expect(service.root()).rejects.toMatchObject(saying('bmc-redirected', 'https://127.0.0.1:1/redfish/v1/'))
  })

  test('no redirect, link or next page leads to another origin', async () => {
    await using other = await scripted({})
    await using bmc = await scripted({
      'POST /a': [[307, '', { Location: `${other.url}/a` }]],
      'GET /pages': [[200, { 'Members@odata.nextLink': `${other.url}/pages` }]],
    })
    await using service = open(bmc)
    const refusal = saying('bmc-redirected', other.url)
    await expect(service.post('/a', {})).rejects.toMatchObject(refusal)
    await expect(service.members('/pages')).rejects.toMatchObject(refusal)
    await expect(service.get(other.url.replace('http:', ''))).rejects.toMatchObject(refusal)
    expect(other.sockets).toEqual([])
  })

  test('a redirect loop ends, and 303 does not repeat a write', async () => {
    await using bmc = await scripted({
      'GET /loop': [[302, '', { Location: '/loop' }]],
      'POST /a': [[303, '', { Location: '/result' }]],
      'GET /result': [[200, {}]],
    })
    await using service = open(bmc)
    await expect(service.get('/loop')).rejects.toMatchObject(saying('bmc-bad-reply', 'more than 5 times'))
    await service.post('/a', {})
    expect(bmc.log.slice(-2)).toEqual(['POST /a', 'GET /result'])
  })

  test.each<Behaviour>(['pages-of-one', 'pages-loop'])('members come once each, in order: %s', async (behaviour) => {
    await using bmc = await bmcThat(behaviour, 'baseboard-first', 'two-hosts')
    await using service = open(bmc)
    expect(await service.members(SYSTEMS)).toEqual([`${SYSTEMS}/HGX_Baseboard_0`, SYSTEM, `${SYSTEMS}/2`])
  })

  test.each([{ pages: 2 }, { members: 2 }])('a collection beyond the limit is refused: %j', async (limits) => {
    await using bmc = await bmcThat('pages-of-one', 'baseboard-first', 'two-hosts')
    await using service = open(bmc, {}, limits)
    await expect(service.members(SYSTEMS)).rejects.toMatchObject(saying('bmc-bad-reply', 'more than the limit'))
  })

  test('a busy BMC is left alone for as long as it asks', async () => {
    const times: number[] = []
    await using bmc = await startBmc({ behaviours: ['busy-once'], onRequest: () => times.push(performance.now()) })
    await using service = open(bmc)
    await service.root()
    expect(times[1]! - times[0]!).toBeGreaterThan(950)
  })

  test.each([
    { 'Retry-After': '3600' },
    { 'Retry-After': 'Thu, 01 Jan 1998 01:00:00 GMT', Date: 'Thu, 01 Jan 1998 00:00:00 GMT' },
  ])('a wait beyond the limit is not begun: %j', async (headers) => {
    await using bmc = await scripted({ 'POST /a': [[503, 'Updating firmware', headers]] })
    await using service = open(bmc)
    await expect(service.post('/a', {})).rejects.toMatchObject(saying('bmc-refused', 'Updating firmware'))
    expect(bmc.count('POST /a')).toBe(1)
  })

  test("an abort ends a busy wait, after a warning has given the BMC's words", async () => {
    const stop = new AbortController()
    await using bmc = await scripted({ 'GET /a': [[503, 'Starting up', { 'Retry-After': '60' }]] })
    await using service = open(bmc, { signal: stop.signal, warn: (message) => stop.abort(message) })
    await expect(service.get('/a')).rejects.toContain('Starting up')
  })

  test.each<[Answer, string]>([
    ['hang', 'bmc-timeout'],
    ['drop', 'bmc-unreachable'],
    [[500], 'bmc-refused'],
  ])('a write is not repeated after %j', async (answer, code) => {
    await using bmc = await scripted({ 'POST /a': [answer, [204]] })
    await using service = open(bmc, {}, { requestMs: 500 })
    await expect(service.post('/a', {})).rejects.toMatchObject(saying(code, 'POST /a'))
    expect(bmc.count('POST /a')).toBe(1)
  })

  test('a read is repeated three times after a fault', async () => {
    await using bmc = await scripted({ 'GET /a': ['drop', [500], [502], [200, { Id: 'a' }]], 'GET /b': [[500]] })
    await using service = open(bmc)
    expect(await service.get('/a')).toEqual({ Id: 'a' })
    await expect(service.get('/b')).rejects.toMatchObject({ status: 500 })
    expect(bmc.count('GET /b')).toBe(4)
  })

  test('a body that stalls times out', async () => {
    await using bmc = await scripted({ [`GET ${ROOT}`]: [[200, '{', { 'Content-Length': '9' }]] })
    await using service = open(bmc, {}, { requestMs: 200 })
    await expect(service.root()).rejects.toMatchObject(saying('bmc-timeout', 'within 200ms'))
  })

  test.each([
    ['<h1>Welcome</h1>', 'no JSON object: 200 OK: Welcome'],
    ['[]', 'no JSON object'],
    [`{"a":"${'x'.repeat(2000)}"}`, 'more than the limit of 1000 bytes'],
  ])('a bad body is named as such (%#)', async (body, words) => {
    await using bmc = await scripted({ 'GET /a': [[200, body]] })
    await using service = open(bmc, {}, { bodyBytes: 1000 })
    await expect(service.get('/a')).rejects.toMatchObject(saying('bmc-bad-reply', words))
  })

  test('a port that does not speak HTTP is named as such', async () => {
    await using bmc = await listen(
      createTcpServer((socket) => socket.resume().write('SSH-2.0-dropbear\r\n')),
      'http',
    )
    await using service = open(bmc)
    await expect(service.root()).rejects.toMatchObject(saying('bmc-bad-reply', 'not HTTP'))
  })
})

describe('tasks', () => {
  const started: Answer[] = [[202, '', { Location: '/monitor' }]]
  const running: Answer = [202, { '@odata.id': '/task', TaskState: 'Running' }]

  test("a failed task is reported in the BMC's words", async () => {
    await using bmc = await bmcThat('task-fails')
    await using service = open(bmc)
    await expect(service.post(RESET, ON)).rejects.toMatchObject(saying('bmc-task-failed', 'supply did not respond'))
  })

  test.each<Answer[]>([
    [[202], [202], [204]],
    [[404], [404], [200, { TaskState: 'Running' }], [200, { TaskState: 'Completed' }]],
    [running, [200, { TaskState: 'Starting', Oem: { Dell: { JobState: 'Scheduled' } } }]],
  ])('a monitor is polled until its task ends or waits for a boot (%#)', async (...polls) => {
    await using bmc = await scripted({ 'POST /a': started, 'GET /monitor': polls })
    await using service = open(bmc)
    await service.post('/a', {})
    expect([bmc.count('GET /monitor'), service.warnings]).toEqual([polls.length, []])
  })

  test.each<[Answer, string]>([
    [[200, { TaskState: 'Killed' }], 'Killed'],
    [[200, { TaskState: 'Cancelled' }], 'Cancelled'],
    [[200, { TaskState: 'Completed', TaskStatus: 'Critical', Messages: [{ Message: 'No power' }] }], 'No power'],
    [[400, { error: { message: 'No such type' } }], 'No such type'],
    [[404], 'Exception'],
  ])('a task that ends with %j has failed', async (end, words) => {
    const task: Answer[] = [[200, { TaskState: 'Exception' }]]
    await using bmc = await scripted({ 'POST /a': started, 'GET /monitor': [running, end], 'GET /task': task })
    await using service = open(bmc)
    await expect(service.post('/a', {})).rejects.toMatchObject(saying('bmc-task-failed', words))
  })

  test('a task that never ends times out', async () => {
    await using bmc = await scripted({ 'POST /a': started, 'GET /monitor': [running] })
    await using service = open(bmc, {}, { taskMs: 50 })
    await expect(service.post('/a', {})).rejects.toMatchObject(saying('bmc-timeout', 'did not finish the task'))
  })

  test('a task that never appears is a warning, and 202 with no monitor is success', async () => {
    await using bmc = await scripted({ 'POST /a': started, 'POST /b': [[202]] })
    await using service = open(bmc, {}, { taskAppearsMs: 20 })
    await service.post('/a', {})
    await service.post('/b', {})
    expect(service.warnings).toEqual([expect.stringContaining('accepted POST /a, but has no record')])
  })
})

describe('error bodies', () => {
  const words = 'The resource at /nothing was not found.'

  test.each<[Behaviour[], string, string[]]>([
    [[], `${words} (ResourceMissingAtURI)`, ['ResourceMissingAtURI', 'GeneralError']],
    [['error-info-object'], `${words} (ResourceMissingAtURI)`, ['ResourceMissingAtURI', 'GeneralError']],
    [['error-without-code'], `${words} (ResourceMissingAtURI)`, ['ResourceMissingAtURI']],
    [['error-ids-only'], 'ResourceMissingAtURI (Boot)', ['ResourceMissingAtURI', 'GeneralError']],
    [['error-html'], words, []],
  ])("a refusal carries the BMC's words: %j", async (behaviours, said, messageIds) => {
    await using bmc = await bmcThat(...behaviours)
    await using service = open(bmc)
    const message = `BMC of n1 refused GET /nothing: 404 Not Found: ${said}`
    await expect(service.get('/nothing')).rejects.toMatchObject({ code: 'bmc-refused', message, messageIds })
  })

  test('secrets that the BMC echoes are left out', async () => {
    const { username, password } = BMC_LOGIN
    const basic = btoa(`${username}:${password}`)
    const echo = [password, JSON.stringify(password), encodeURIComponent(password), basic, 'the-token'].join(' ')
    await using bmc = await scripted({ 'GET /a': [[400, echo]], 'GET /b': [[400, { error: { message: echo } }]] })
    await using service = open(bmc)
    for (const path of ['/a', '/b']) {
      const message = `BMC of n1 refused GET ${path}: 400 Bad Request: *** "***" *** *** ***`
      await expect(service.get(path)).rejects.toMatchObject({ message })
    }
  })

  test('any body gives one bounded line without the password', () => {
    const wording = new Wording('BMC of n1')
    wording.hide('hunter2')
    const text = fc.array(fc.oneof(fc.string({ unit: 'binary' }), fc.constant('hunter2'), fc.constant('x'.repeat(597))))
    const value = fc.oneof(
      fc.jsonValue(),
      text.map((parts) => parts.join('')),
    )
    const info = fc.record({ Message: value, MessageId: value, MessageArgs: value, Resolution: value })
    const error = fc.record({ message: value, '@Message.ExtendedInfo': fc.oneof(value, info, fc.array(info)) })
    const property = fc.property(fc.oneof(value, fc.record({ error })), (body) => {
      const raw = typeof body === 'string' ? body : JSON.stringify(body)
      const reply = { request: { method: 'GET', path: '/a' }, status: 400, text: raw, body: parseObject(raw) }
      const { message } = wording.refusal(reply as Reply)
      expect(message).toMatch(/^BMC of n1 refused GET \/a: 400 Bad Request\P{Cc}{0,603}$/u)
      expect(message).not.toContain('hun')
    })
    fc.assert(property, { seed: 4, numRuns: 200 })
  })
})

describe('ETags', () => {
  test.each<[Behaviour, (string | undefined)[]]>([
    ['etag-required', ['W/"1"']],
    ['etag-in-body-only', ['W/"1"']],
    ['etag-altered-by-compression', ['W/"1"']],
    ['etag-weak-refused', ['W/"1"', '"1"']],
    ['etag-header-unquoted', ['1', 'W/"1"']],
    ['etag-star-only', ['W/"1"', '"1"', '*']],
    ['etag-always-refused', ['W/"1"', '"1"', '*', undefined]],
    ['etag-empty', [undefined]],
  ])('%s is sent %j, and the action after it none', async (behaviour, tags) => {
    await using bmc = await bmcThat(behaviour)
    await using service = open(bmc)
    await service.patch(SYSTEM, PXE)
    await service.post(RESET, ON)
    expect(sent(bmc, 'PATCH').map(({ headers }) => headers['if-match'])).toEqual(tags)
    expect(bmc.state.powerLog).toEqual(['On Pxe'])
  })

  test('a tag that went stale is read again', async () => {
    await using bmc: Bmc = await startBmc({
      behaviours: ['etag-required'],
      onRequest: ({ method }) => method === 'PATCH' && (bmc.state.version = 7),
    })
    await using service = open(bmc)
    await service.patch(SYSTEM, PXE)
    expect(sent(bmc, 'PATCH').map(({ headers }) => headers['if-match'])).toEqual(['W/"1"', 'W/"7"'])
  })

  test('when no form is taken the last refusal is reported', async () => {
    await using bmc = await scripted({ 'GET /a': [[200, { '@odata.etag': 'a\r\nb' }]], 'PATCH /a': [[412, 'No']] })
    await using service = open(bmc)
    await expect(service.patch('/a', {})).rejects.toMatchObject(saying('bmc-refused', '412 Precondition Failed: No'))
    expect(bmc.count('PATCH /a')).toBe(2)
  })
})
