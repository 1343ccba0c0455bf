import type { X509Certificate } from 'node:crypto'
import { isInstalled } from '../../api/install.ts'
import type { KnownClusters } from '../../cluster/known-clusters.ts'
import { describeError, OperatorError } from '../../common/errors.ts'
import type { Level, Report } from '../../common/report.ts'
import { sendText } from '../../net/http/send.ts'
import type { HttpExchange, HttpHandler } from '../../net/http/server.ts'
import type { Fleet } from '../../netboot/fleet.ts'
import { isStoreFailure, type Store } from '../../store/store.ts'
import { callerOf } from '../media.ts'
import { advance, type Note } from '../state.ts'
import { findInstalling, type Installing, redeem, reportKeyOf } from '../tokens.ts'
import type { MachineEvent } from '../transition.ts'
import { readBody } from '../wire.ts'

export interface InstallRoutesOptions {
  store: Store
  fleet: Fleet
  clusters: KnownClusters
  cacheDir: string
  apiServerUrl?: string
  /** With any, a TPM that is neither pinned nor enrolled needs a certificate from one. */
  tpmAuthorities: X509Certificate[]
  report: Report
  /** As a client that reached us at `serverAddress` should write them. */
  serveUrl: (serverAddress: string) => string
  httpsUrl: (serverAddress: string) => string | undefined
}

/** A request from a machine whose install is under way. */
export interface InstallExchange extends HttpExchange, Installing, InstallRoutesOptions {
  body: string
  log: (type: string, level: Level, message: string) => void
  /** Tells the state machine. False if the install has meanwhile come to where the event does not apply. */
  tell: (event: MachineEvent, note?: Note) => Promise<boolean>
}

export interface InstallRoute {
  methods: string[]
  /** An address is no secret, so it opens only what a netboot image may hold. */
  caller: 'address' | 'token' | 'report-key'
  /** Whether the install is at a point where this request makes sense. */
  isOpen: (installing: Installing) => boolean
  handle: (exchange: InstallExchange) => Promise<void>
}

/** Ends the install for a cause that asking again cannot cure. */
export async function refuse({ response, tell, log }: InstallExchange, error: unknown): Promise<void> {
  if (!(error instanceof OperatorError) || isStoreFailure(error)) throw error
  const message = describeError(error)
  await tell({ type: 'faulted', fault: { code: error.code, message, final: true } })
  log(error.code, 'error', message)
  sendText(response, 409, `${message}\n`)
}

async function identify(
  { store, fleet }: InstallRoutesOptions,
  { caller }: InstallRoute,
  exchange: HttpExchange,
): Promise<Installing | undefined> {
  const { request, query } = exchange
  if (caller === 'token') return redeem(store, request.headers.authorization?.replace(/^Bearer /, '') ?? '')
  if (caller === 'report-key') return redeem(store, query.get('key') ?? '', reportKeyOf)
  const machine = callerOf(fleet, exchange)
  return machine && findInstalling(store, machine.metadata.name)
}

export function installHandler(options: InstallRoutesOptions, route: InstallRoute): HttpHandler {
  return async (exchange) => {
    const { request, response, path, clientAddress: address } = exchange
    const installing = await identify(options, route, exchange)
    const machine = (installing ?? options.fleet.findByAddress(address))?.machine.metadata.name
    const log: InstallExchange['log'] = (type, level, message) =>
      options.report({ service: 'install', type, level, message, machine, address })
    const shownPath = path.split('/').slice(0, 2).join('/')
    if (!installing && route.caller !== 'address') {
      // A first boot reports its end in two ways, and the later one finds the install over.
      const isEcho = route.caller === 'report-key' && isInstalled(options.fleet.named(machine ?? '')?.status)
      log(
        'bad-token',
        isEcho ? 'debug' : 'warn',
        `refused /${shownPath}: its token is missing, wrong or of an install that is over`,
      )
      return sendText(response, 401, undefined, { 'WWW-Authenticate': 'Bearer' })
    }
    if (!installing || !route.isOpen(installing)) {
      log('not-installing', 'warn', `refused /${shownPath}: no install is waiting for that`)
      return sendText(response, 404)
    }
    if (!route.methods.includes(request.method ?? ''))
      return sendText(response, 405, undefined, { Allow: route.methods.join(', ') })
    const body = await readBody(request)
    if (body === undefined) return sendText(response, 413)
    const tell: InstallExchange['tell'] = (event, note) =>
      advance(options.store, installing.machine, installing.install.operationUid, event, note)
    await route.handle({ ...options, ...exchange, ...installing, body, log, tell })
  }
}
