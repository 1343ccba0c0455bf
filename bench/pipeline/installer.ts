// An installer and a first boot that take no time: the requests of templates/installer, with its limits and pauses.
import { once } from 'node:events'
import { type IncomingMessage, request as httpRequest } from 'node:http'
import { Agent, request as httpsRequest, type RequestOptions } from 'node:https'
import { createSecureContext, type SecureContext } from 'node:tls'
import { backoffMs, sleep } from '../../src/common/wait.ts'
import { diskLine, fieldsOf, finishEvent } from '../../test/support/scripted-installer.ts'

const [CONNECT_MS, ANSWER_MS] = [10_000, 40_000]
const CONFIGS = ['user-data', 'meta-data', 'network-config', 'vendor-data']
const BOOT_STAGES = ['init-local', 'init-network', 'modules-config', 'modules-final']

export interface Tally {
  milliseconds: number[]
  retries: number
  /** By machine. */
  wipes: number[]
}

export const macOf = (index: number): string =>
  `52:54:00:00:${index.toString(16).padStart(4, '0').replace(/../, '$&:')}`
export const addressOf = (index: number): string => `127.1.${Math.floor(index / 250)}.${(index % 250) + 1}`

let trust: { ca: string; context: SecureContext } | undefined

async function askOnce(
  url: string,
  { body, ...options }: RequestOptions & { body?: string },
): Promise<[number, string]> {
  const isTls = url.startsWith('https:')
  const method = body === undefined ? 'GET' : 'POST'
  const request = (isTls ? httpsRequest : httpRequest)(url, { method, agent: false, timeout: ANSWER_MS, ...options })
  const giveUp = (): void => void request.destroy(new Error('timed out'))
  const connecting = setTimeout(giveUp, CONNECT_MS)
  request.on('timeout', giveUp).on('socket', (socket) => {
    if (request.reusedSocket) clearTimeout(connecting)
    else socket.once(isTls ? 'secureConnect' : 'connect', () => clearTimeout(connecting))
  })
  try {
    const [response] = (await once(request.end(body), 'response')) as [IncomingMessage]
    return [response.statusCode ?? 0, String(Buffer.concat((await response.toArray()) as Buffer[]))]
  } finally {
    clearTimeout(connecting)
  }
}

/** The first release's installer has a connection for each request, and asks again every two seconds. */
export async function install(serveUrl: string, index: number, tally: Tally, isFirstRelease: boolean): Promise<void> {
  async function ask(url: string, options: Parameters<typeof askOnce>[1] = {}): Promise<string> {
    const began = performance.now()
    for (let failures = 1; ; failures++, tally.retries++) {
      const [status, text] = await askOnce(url, { localAddress: addressOf(index), ...options }).catch(
        () => [0, ''] as const,
      )
      if (status >= 400 && status < 500) throw new Error(`${url} answered ${status}: ${text}`)
      if (status >= 200 && status < 300) {
        tally.milliseconds.push(performance.now() - began)
        return text
      }
      await sleep(isFirstRelease ? 2000 : backoffMs({ firstMs: 2000, longestMs: 16_000 }, failures))
    }
  }
  const ticket = fieldsOf(await ask(`${serveUrl}/install/ticket`)) as Record<'url' | 'ca' | 'token', string>
  if (trust?.ca !== ticket.ca) trust = { ca: ticket.ca, context: createSecureContext({ ca: atob(ticket.ca) }) }
  const access = { secureContext: trust.context, headers: { Authorization: `Bearer ${ticket.token}` } }
  const tell = (path: string, body?: string, agent?: Agent): Promise<string> =>
    ask(`${ticket.url}/install/${path}`, { ...access, body, agent: agent ?? false })

  await tell('plan', `system\tserial=SN${index}\nnic\tmac=${macOf(index)}\n${diskLine('sda', `D${index}`)}`)
  const agent = isFirstRelease ? undefined : new Agent({ keepAlive: true })
  let seed = ''
  for (const name of CONFIGS) seed += await tell(`config/${name}`, undefined, agent)
  agent?.destroy()
  await tell('layout')
  await ask(`${serveUrl}/install/files/data`, { headers: { Range: 'bytes=0-63' } })
  tally.wipes[index] = (tally.wipes[index] ?? 0) + 1
  await tell('report', 'stage=writing\nmessage=writing the image\ndone=1\ntotal=2\n')
  if (!isFirstRelease) await tell('log', 'writing the image to /dev/sda\n'.repeat(40))
  await tell('report', 'stage=written\n')
  const [report = ''] = /http:\/\/[^\s"']+first-boot[^\s"']+/.exec(seed) ?? []
  for (const stage of BOOT_STAGES) await ask(report, { body: finishEvent(stage) })
}
