import { ignitionHandler } from '../../../../src/first-boot/payloads/handler.ts'
import { authorizationFor } from '../../../../src/first-boot/payloads/tokens.ts'
import { startHttpServer } from '../../../../src/net/http/server.ts'

const granting = (payload) => async () => ({ kind: 'granted', what: 'it', payload, onFetched() {} })
const failing = () => Promise.reject(new Error('the cause'))

test.each([
  ['a store that cannot be read', failing, 503, 'lookup-failed'],
  ['a build that takes long', granting(() => new Promise(() => {})), 503, 'building'],
  ['a build that fails', granting(failing), 500, 'build-failed'],
  ["a later source's token", granting(async () => Buffer.from('{}')), 200, 'sent'],
  ["no source's token", async () => undefined, 401, 'unknown-token'],
])('%s is answered as Ignition needs', async (_title, redeem, status, type) => {
  const types = []
  const report = (event) => types.push(event.type)
  const handle = ignitionHandler([{ redeem: async () => undefined }, { redeem }], report, 50)
  await using server = await startHttpServer({ bindAddress: '127.0.0.1', port: 0, trustedProxies: [], handle, report })
  const headers = { Authorization: authorizationFor('token') }
  const response = await fetch(`http://127.0.0.1:${server.port}/ignition`, { headers })
  expect(await response.text()).not.toContain('the cause')
  expect([response.status, types]).toEqual([status, [type]])
})
