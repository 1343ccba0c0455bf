import { spawnSync } from 'node:child_process'
import { jest } from '@jest/globals'
import { Admission, BURST } from '../../../src/controllers/admission.ts'
import { sendText } from '../../../src/net/http/send.ts'
import { startHttpServer } from '../../../src/net/http/server.ts'
import { Metrics } from '../../../src/server/metrics.ts'
import { watchForOverload } from '../../../src/server/overload.ts'
import { OpenResources } from '../../../src/server/resources.ts'
import { bmcCertificate } from '../../support/bmc.ts'
import { call } from '../../support/scripted-installer.ts'
import { until } from '../../support/wait.ts'

afterEach(() => {
  jest.useRealTimers()
  jest.restoreAllMocks()
})

const beBusy = (utilization) => jest.spyOn(performance, 'eventLoopUtilization').mockReturnValue({ utilization } as any)

test('clients that gave up while the server was away cost no handshake, and the next one is served', async () => {
  const { tls, ca } = await bmcCertificate()
  const certificateFor = jest.fn(async () => ({ certificate: tls.cert, key: tls.key }))
  const types: string[] = []
  await using server = await startHttpServer({
    bindAddress: '127.0.0.1',
    port: 0,
    trustedProxies: [],
    certificateFor,
    handle: async ({ response }) => sendText(response, 200),
    report: ({ type }) => void types.push(type),
  })
  const impatient = `for (let n = 0; n < 20; n++) {
    const socket = require('tls').connect(${server.port}, '127.0.0.1')
    socket.on('connect', () => setTimeout(() => socket.destroy(), 50))
  }`

  // This process accepts nothing meanwhile.
  spawnSync(process.execPath, ['-e', impatient])

  expect(await call(`https://127.0.0.1:${server.port}/`, { ca })).toMatchObject({ status: 200 })
  await until('all to be dropped', () => types.length === 20)
  expect({ types: new Set(types), handshakes: certificateFor.mock.calls.length }).toEqual({
    types: new Set(['shed']),
    handshakes: 1,
  })
})

test('a busy server holds new machines back, begins one now and then, and skips cancelled ones', async () => {
  jest.useFakeTimers()
  beBusy(1)
  const [admission, cancel, begun] = [new Admission(), new AbortController(), [] as string[]]
  for (let count = 1; count < BURST.machines; count++) await admission.turn(cancel.signal)
  for (const name of ['a', 'cancelled', 'b', 'c']) {
    const { signal } = name === 'cancelled' ? cancel : new AbortController()
    admission.turn(signal).then(
      () => begun.push(name),
      () => undefined,
    )
  }
  cancel.abort()

  await jest.advanceTimersByTimeAsync(1900)
  expect(begun).toEqual(['a'])
  await jest.advanceTimersByTimeAsync(200)
  expect(begun).toEqual(['a', 'b'])
  beBusy(0.1)
  await jest.advanceTimersByTimeAsync(100)
  expect(begun).toEqual(['a', 'b', 'c'])
})

test('the log and the metrics say that the server is behind, and when it has caught up', async () => {
  const [metrics, said] = [new Metrics(), [] as string[]]
  jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask'] })
  await using resources = new OpenResources()
  beBusy(1)
  watchForOverload({ metrics, resources, report: ({ message }) => void said.push(message) }, { waiting: 7 })
  const isBehind = async () => (await metrics.registry.getSingleMetricAsString('metalman_behind')).endsWith(' 1')

  await jest.advanceTimersByTimeAsync(30_000)
  expect({ said, isBehind: await isBehind() }).toEqual({
    said: [expect.stringMatching(/^this server is behind: .* 10s, .* 7 machines wait/)],
    isBehind: true,
  })

  beBusy(0.5)
  await jest.advanceTimersByTimeAsync(10_000)
  expect({ last: said.at(-1), isBehind: await isBehind() }).toEqual({ last: 'caught up after 40s', isBehind: false })
})
