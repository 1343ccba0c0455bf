import assert from 'node:assert/strict'
import { once } from 'node:events'
import { request as httpRequest } from 'node:http'
import { request as httpsRequest } from 'node:https'
import { until } from './wait.ts'

/** A whole-disk image of 1 MiB: an MBR, and one partition filled with `fill`. */
export function smallDisk(fill = 'system') {
  const disk = Buffer.alloc(2 ** 20).fill(fill, 65_536, 131_072)
  disk[446 + 4] = 0x83
  disk.writeUInt32LE(128, 446 + 8)
  disk.writeUInt32LE(1920, 446 + 12)
  disk.writeUInt16LE(0xaa55, 510)
  return disk
}

export async function call(url: string, { body, ...options }: Record<string, any> = {}) {
  const send = url.startsWith('https:') ? httpsRequest : httpRequest
  const method = body === undefined ? 'GET' : 'POST'
  const [response] = await once(send(url, { method, agent: false, ...options }).end(body), 'response')
  const bytes = Buffer.concat(await response.toArray())
  return { status: response.statusCode as number, bytes, text: bytes.toString() }
}

export const fieldsOf = (text: string) =>
  Object.fromEntries(
    text
      .trim()
      .split('\n')
      .map((line) => line.split(/=(.*)/)),
  )

export const diskLine = (name: string, serial: string) => `disk\tname=${name}\tbytes=${2 ** 33}\tserial=${serial}\n`

/** Waits for an install's ticket, and then speaks the installer's protocol with it. */
export async function takeTicket(serveUrl: string, localAddress?: string) {
  const answer = await until('a ticket', async () => {
    const reply = await call(`${serveUrl}/install/ticket`, { localAddress })
    return reply.status === 200 ? reply : undefined
  })
  const ticket = fieldsOf(answer.text)
  const ask = (path: string, body?: string, token = ticket.token) =>
    call(`${ticket.url}/install/${path}`, { body, ca: atob(ticket.ca), headers: { Authorization: `Bearer ${token}` } })
  return {
    ticket,
    ask,
    /** Plans, fetches the seed and reports `written`. Gives the URL that the first boot reports to. */
    install: async () => {
      assert.equal((await ask('plan', diskLine('sda', 'S1'))).status, 200)
      const seed = await Promise.all(['user-data', 'vendor-data'].map((name) => ask(`config/${name}`)))
      assert.equal((await ask('report', 'stage=written\n')).status, 200)
      return seed
        .map(({ text }) => text)
        .join('')
        .match(/http:\/\/[^\s"']+first-boot[^\s"']+/)![0]
    },
  }
}

export const finishEvent = (name: string, result = 'SUCCESS') => JSON.stringify({ event_type: 'finish', name, result })

/** Waits for the ticket of a rescue or an erasure, and then speaks for the machine. */
export async function enterMaintenance(serveUrl: string, localAddress?: string) {
  const answer = await until('a ticket', async () => {
    const reply = await call(`${serveUrl}/maintenance/ticket`, { localAddress })
    return reply.status === 200 ? reply : undefined
  })
  const { url, ca, token } = fieldsOf(answer.text)
  const ask = (path: string, body: string) =>
    call(`${url}/maintenance/${path}`, { body, ca: atob(ca), headers: { Authorization: `Bearer ${token}` } })
  /** Each disk is `NAME STATE METHOD`. */
  const report = (stage: string, ...disks: string[]) => {
    const lines = disks.map((disk) =>
      disk.replace(/(.*) (.*) (.*)/, 'disk\tname=$1\tstate=$2\tmethod=$3\tverification=v'),
    )
    return ask('report', [`stage=${stage}`, ...lines].join('\n'))
  }
  return { ask, report }
}
