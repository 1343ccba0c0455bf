// Puts the HTTP rules of Redfish together, from the connection up to tasks and pages.
import { setMaxListeners } from 'node:events'
import { isIP } from 'node:net'
import { OperatorError } from '../../common/errors.ts'
import { hostOf } from '../../net/http/proxy.ts'
import { fieldAt, linkAt, textAt } from './body.ts'
import { patchWithEtag } from './etags.ts'
import { LIMITS, type Limits } from './limits.ts'
import { listMembers } from './paging.ts'
import { type RedfishRequest, type Reply, type Send, succeeded, Wording } from './reply.ts'
import { sendWithRetries } from './retries.ts'
import type { RedfishBody, RedfishConnection, RedfishService } from './service.ts'
import { Session } from './session.ts'
import { followTask } from './tasks.ts'
import { type ServiceContext, Transport } from './transport.ts'

export { fetchFingerprint } from './tls.ts'

type Resource = Reply & { body: RedfishBody }

const READ_ROOT: RedfishRequest = { method: 'GET', path: '/redfish/v1/' }
const NOT_REDFISH = 'check that the address is that of a BMC, and that Redfish is switched on'
const UNKNOWN_HOST_NAME =
  "iDRAC refuses a host name that it does not know as its own: use the BMC's IP address, or set its DNS name"

function hintFor({ request, status, url }: Reply): string | undefined {
  if (status === 400 && request.method === 'GET' && !isIP(hostOf(url))) return UNKNOWN_HOST_NAME
  return status === 404 && request.path === READ_ROOT.path ? NOT_REDFISH : undefined
}

/** Contacts nothing until first used. */
export function openRedfishService(connection: RedfishConnection, limits: Partial<Limits> = {}): RedfishService {
  const disposer = new AbortController()
  const signal = AbortSignal.any([connection.signal, disposer.signal])
  setMaxListeners(0, signal)
  const wording = new Wording(connection.label)
  const context: ServiceContext = { connection, limits: { ...LIMITS, ...limits }, wording, signal }
  const transport = new Transport(context)
  const session = new Session(context, transport)
  let knownRoot: Promise<RedfishBody> | undefined
  let disposal: Promise<void> | undefined

  function accepted(reply: Reply): Reply {
    if (succeeded(reply)) return reply
    throw wording.refusal(reply, { hint: hintFor(reply) })
  }

  function resourceIn(reply: Reply): Resource {
    const { body, request } = accepted(reply)
    if (body) return { ...reply, body }
    const message = `${wording.label} answered ${wording.name(request)} with no JSON object: ${wording.answer(reply)}`
    throw new OperatorError('bmc-bad-reply', message, { hint: NOT_REDFISH })
  }

  async function readRoot(): Promise<RedfishBody> {
    const open = await sendWithRetries(context, (request) => transport.send(request, signal), READ_ROOT)
    if (open.status !== 401) return resourceIn(open).body
    // The root should need no login. Where it does, there is no link to log in at yet.
    return resourceIn(await sendWithRetries(context, (request) => session.sendBasic(request), READ_ROOT)).body
  }

  async function root(): Promise<RedfishBody> {
    signal.throwIfAborted()
    knownRoot ??= readRoot().catch((error: unknown) => {
      knownRoot = undefined
      throw error
    })
    return knownRoot
  }

  const send: Send = async (request) => {
    const sessionsPath = linkAt(await root(), 'Links', 'Sessions')
    return sendWithRetries(context, (attempt) => session.send(attempt, sessionsPath), request)
  }
  const read = async (path: string): Promise<Resource> => resourceIn(await send({ method: 'GET', path }))
  const finish = async (write: Promise<Reply>): Promise<void> => followTask(context, send, accepted(await write))

  async function dispose(): Promise<void> {
    disposer.abort(new OperatorError('bmc-unreachable', `${wording.label} is no longer connected`))
    await session.close()
    transport.close()
  }

  return {
    connection,
    root,
    get: async (path) => (await read(path)).body,
    members: (path) => listMembers(context, read, path),
    patch: (path, body) => finish(patchWithEtag({ send, read }, path, body)),
    post: (path, body) => finish(send({ method: 'POST', path, body })),
    delete: (path) => finish(send({ method: 'DELETE', path })),
    hide: (secret) => wording.hide(secret),
    [Symbol.asyncDispose]: () => (disposal ??= dispose()),
  }
}

/** The service root, asked for once and with no login. Undefined if what answers does not speak Redfish. */
export async function probeRedfish(
  peer: Omit<RedfishConnection, 'username' | 'password'>,
  requestMs: number,
): Promise<RedfishBody | undefined> {
  const { signal, label } = peer
  const connection = { ...peer, username: '', password: '' }
  const transport = new Transport({ connection, limits: { ...LIMITS, requestMs }, wording: new Wording(label), signal })
  try {
    const reply = await transport.send(READ_ROOT, signal)
    const isRoot = succeeded(reply) && textAt(reply.body, 'RedfishVersion') !== undefined
    const isLocked = reply.status === 401 && fieldAt(reply.body, 'error', '@Message.ExtendedInfo') !== undefined
    return isRoot || isLocked ? reply.body : undefined
  } finally {
    transport.close()
  }
}
