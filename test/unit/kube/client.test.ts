import { once } from 'node:events'
import { createServer } from 'node:http'
import { KubeConfig } from '@kubernetes/client-node'
import { Kube } from '../../../src/kube/client.ts'

const FORBIDDEN = JSON.stringify({ kind: 'Status', reason: 'Forbidden', message: 'nodes is forbidden' })

/** Reads from a server that answers with these statuses, in turn. */
async function readWith(statuses, headers = {}, options = {}) {
  const server = createServer((_request, response) => {
    const status = statuses.shift()
    response.writeHead(status, { connection: 'close', ...headers }).end(status === 200 ? '{"items":[]}' : FORBIDDEN)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const config = new KubeConfig()
  config.loadFromClusterAndUser(
    { name: 'test', server: `http://127.0.0.1:${server.address().port}`, skipTLSVerify: true },
    { name: 'test' },
  )
  try {
    return await new Kube(config).request('GET', '/api/v1/nodes', options)
  } finally {
    server.close()
  }
}

describe('a request that is forbidden', () => {
  test.each([403, 500])('counts as an outage while /readyz answers %d', async (readiness) => {
    await expect(readWith([403, readiness])).rejects.toMatchObject({
      code: 'kube-unavailable',
      message: expect.stringContaining('nodes is forbidden'),
    })
  })

  test('succeeds if the server got ready meanwhile', async () => {
    await expect(readWith([403, 200, 200])).resolves.toEqual({ items: [] })
  })

  test('stays forbidden on a ready server', async () => {
    await expect(readWith([403, 200, 403])).rejects.toMatchObject({ code: 'kube-forbidden' })
  })
})

test.each([
  ['3', 3000],
  ['86400', 60_000],
  ['0', undefined],
  ['soon', undefined],
])('a 429 with Retry-After: %s asks for a pause of %s ms', async (header, retryAfterMs) => {
  await expect(readWith([429], { 'retry-after': header }, { isTriedOnce: true })).rejects.toMatchObject({
    code: 'kube-too-many-requests',
    retryAfterMs,
  })
})

test('a request that is told to slow down is made again', async () => {
  await expect(readWith([429, 200], { 'retry-after': '1' })).resolves.toEqual({ items: [] })
})
