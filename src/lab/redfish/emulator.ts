import { once } from 'node:events'
import { createServer as createHttpServer, type IncomingMessage, type ServerResponse } from 'node:http'
import { createServer as createHttpsServer } from 'node:https'
import type { AddressInfo } from 'node:net'
import { text } from 'node:stream/consumers'
import type { SecureContextOptions } from 'node:tls'
import { parseObject } from '../../common/json.ts'
import { sleep } from '../../common/wait.ts'
import type { Behaviour } from './behaviours.ts'
import { initialBios } from './bios.ts'
import type { Request } from './messages.ts'
import { answer } from './protocol.ts'
import { type EmulatedHost, type EmulatorState, type HostDescription, switchOnlyHost } from './state.ts'

export interface EmulatorOptions {
  credentials: EmulatorState['credentials']
  /** Without it the emulator speaks plain HTTP. */
  tls?: SecureContextOptions
  /** Loopback and a free port by default. */
  address?: string
  port?: number
  behaviours?: Behaviour[]
  /** By default a power switch that starts off. */
  host?: EmulatedHost
  description?: Partial<HostDescription>
  replyDelayMs?: number
  powerDelayMs?: number
  onRequest?: (request: Request) => void
}

export interface RedfishEmulator extends AsyncDisposable {
  url: string
  port: number
  state: EmulatorState
}

const DESCRIPTION: HostDescription = {
  serial: 'EMU0001',
  macs: ['52:54:00:00:00:01', '52:54:00:00:00:02'],
  memoryGiB: 64,
  cpus: 2,
  drives: [{ serial: 'DISK0001', bytes: 480e9 }],
  bootMode: 'UEFI',
}

function initialState(options: EmulatorOptions): EmulatorState {
  const behaviours = new Set(options.behaviours)
  const description = { ...DESCRIPTION, ...options.description }
  return {
    behaviours,
    description,
    host: options.host ?? switchOnlyHost(false),
    credentials: options.credentials,
    powerDelayMs: options.powerDelayMs ?? 0,
    lastPowerChangeAt: 0,
    boot: {
      BootSourceOverrideTarget: 'None',
      BootSourceOverrideEnabled: 'Disabled',
      BootSourceOverrideMode: description.bootMode,
      HttpBootUri: null,
    },
    pendingBoot: {},
    bios: initialBios(behaviours),
    pendingBios: {},
    biosScheduled: false,
    secureBoot: { SecureBootEnable: false, SecureBootCurrentBoot: 'Disabled' },
    volumes: new Map(),
    atNextBoot: [],
    nics: new Map(),
    sessions: new Map(),
    failedLogins: 0,
    powerLog: [],
    struck: new Set(),
    version: 1,
  }
}

/** A stateful Redfish service for one server. */
export async function startRedfishEmulator(options: EmulatorOptions): Promise<RedfishEmulator> {
  const { tls, address = '127.0.0.1', replyDelayMs = 0 } = options
  const state = initialState(options)

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = 'GET', url: target = '/', headers } = incoming
    const path = target.replace(/\/?(\?.*)?$/, '')
    const request = { method, path, target, headers, body: parseObject(await text(incoming)) }
    options.onRequest?.(request)
    if (state.behaviours.has('hangs')) return
    const reply = await answer(state, request)
    if (replyDelayMs > 0) await sleep(replyDelayMs)
    const type = typeof reply.body === 'string' ? 'text/html' : 'application/json'
    response.statusCode = reply.status
    response.setHeaders(new Map(Object.entries({ 'OData-Version': '4.0', 'Content-Type': type, ...reply.headers })))
    response.end(typeof reply.body === 'object' ? JSON.stringify(reply.body) : reply.body)
  }

  const server = tls ? createHttpsServer(tls) : createHttpServer()
  server.on('request', (incoming, response) => void serve(incoming, response).catch(() => response.destroy()))
  await once(server.listen(options.port ?? 0, address), 'listening')
  const { port } = server.address() as AddressInfo
  return {
    url: `${tls ? 'https' : 'http'}://${address.includes(':') ? `[${address}]` : address}:${port}`,
    port,
    state,
    async [Symbol.asyncDispose]() {
      const closed = new Promise((resolve) => server.close(resolve))
      server.closeAllConnections()
      await closed
    },
  }
}
