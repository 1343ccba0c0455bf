import { once } from 'node:events'
import { type IncomingMessage, request as httpRequest } from 'node:http'
import { request as httpsRequest } from 'node:https'
import { errorMessage } from '../../common/errors.ts'
import {
  type Body,
  collection,
  document,
  DONE,
  type Endpoints,
  Refusal,
  type Reply,
  type Request,
  ROOT,
} from './messages.ts'
import { type EmulatorState, strikesOnce } from './state.ts'

export const MEDIA: string = `${ROOT}/Managers/1/VirtualMedia`
const CD = `${MEDIA}/CD`
const FETCH_MS = 10_000

/** As a BMC does, it accepts any certificate, and needs ranges. */
async function probe(url: string): Promise<void> {
  const send = url.startsWith('https:') ? httpsRequest : httpRequest
  const options = { agent: false, rejectUnauthorized: false, headers: { Range: 'bytes=0-0' } }
  const asked = send(url, { ...options, signal: AbortSignal.timeout(FETCH_MS) }).end()
  const [response] = (await once(asked, 'response')) as [IncomingMessage]
  response.destroy()
  if (response.statusCode !== 206) throw new Error(`it answered ${response.statusCode}`)
}

function checkParameters({ behaviours }: EmulatorState, body: Body): string {
  const url = String(body.Image)
  const missing = ['TransferProtocolType', 'UserName'].find((name) => !(name in body))
  if (missing && behaviours.has('media-needs-everything')) {
    throw new Refusal(400, 'ActionParameterMissing', `The action requires the parameter ${missing}.`)
  }
  if (behaviours.has('media-image-only') && Object.keys(body).length > 1) {
    throw new Refusal(400, 'ActionParameterUnknown', 'The action was submitted with an invalid parameter.')
  }
  if ((behaviours.has('media-https-only') ? /^https:\/\// : /^https?:\/\//).test(url)) return url
  throw new Refusal(400, 'ActionParameterValueFormatError', `The value '${url}' for Image is not acceptable.`)
}

async function insert(state: EmulatorState, { body = {} }: Request): Promise<Reply> {
  const url = checkParameters(state, body)
  if (state.media) throw new Refusal(400, 'ResourceInUse', 'The slot holds an image.')
  if (strikesOnce(state, 'media-fails-once')) throw new Refusal(500, 'InternalError', 'The slot is not ready.')
  if (!state.behaviours.has('media-never-fetched')) {
    await probe(url).catch((error: unknown) => {
      throw new Refusal(400, 'RAC0904', `The remote file ${url} is not accessible: ${errorMessage(error)}.`)
    })
  }
  state.media = url
  return DONE
}

export function mediaEndpoints(state: EmulatorState): Endpoints {
  if (state.behaviours.has('no-media')) return { [MEDIA]: collection('VirtualMedia', () => []) }
  const [insertPath, ejectPath] = [`${CD}/Actions/VirtualMedia.InsertMedia`, `${CD}/Actions/VirtualMedia.EjectMedia`]
  const slot = (): Body => ({
    MediaTypes: ['CD', 'DVD'],
    Image: state.media ?? null,
    Inserted: state.media !== undefined,
    WriteProtected: true,
    ConnectedVia: state.media ? 'URI' : 'NotConnected',
    Actions: { '#VirtualMedia.InsertMedia': { target: insertPath }, '#VirtualMedia.EjectMedia': { target: ejectPath } },
  })
  return {
    [MEDIA]: collection('VirtualMedia', () => [CD]),
    [CD]: document('VirtualMedia.v1_3_0', slot),
    [insertPath]: { POST: (request) => insert(state, request) },
    [ejectPath]: { POST: () => ((state.media = undefined), DONE) },
  }
}
