import type { IncomingHttpHeaders } from 'node:http'

export type Body = Record<string, unknown>

export interface Request {
  method: string
  /** With no trailing slash and no query. */
  path: string
  /** As it was sent. */
  target: string
  headers: IncomingHttpHeaders
  body: Body | undefined
}

export interface Reply {
  status: number
  headers?: Record<string, string>
  body?: Body | string
}

/** What one path answers, by method. */
export type Endpoint = Partial<
  Record<'GET' | 'PATCH' | 'POST' | 'DELETE', (request: Request) => Reply | Promise<Reply>>
>
export type Endpoints = Record<string, Endpoint>

export const ROOT = '/redfish/v1'
export const SYSTEM: string = `${ROOT}/Systems/1`
export const DONE: Reply = { status: 204 }

/** Thrown to answer with an error, which is worded on its way out. */
export class Refusal extends Error {
  readonly status: number
  readonly id: string
  readonly headers: Record<string, string>

  constructor(status: number, id: string, message: string, headers: Record<string, string> = {}) {
    super(message)
    this.status = status
    this.id = id
    this.headers = headers
  }
}

export function link(path: string): Body {
  return { '@odata.id': path }
}

/** `type` is a schema's name and version, such as `ComputerSystem.v1_13_0`. */
export function document(type: string, read: () => Body): Endpoint {
  const GET = ({ path }: Request): Reply => {
    const id = path.split('/').at(-1)
    const head = { '@odata.id': path, '@odata.type': `#${type}.${type.split('.')[0]}`, Id: id, Name: id }
    return { status: 200, body: { ...head, ...read() } }
  }
  return { GET }
}

export function collection(type: string, paths: () => string[]): Endpoint {
  return document(`${type}Collection`, () => ({ Members: paths().map(link), 'Members@odata.count': paths().length }))
}

/** A collection and its members, whose ids are the keys of `bodies`. */
export function family(path: string, type: string, bodies: Record<string, Body>): Endpoints {
  const members = Object.entries(bodies).map(([id, body]) => [`${path}/${id}`, document(type, () => body)] as const)
  const [name = type] = type.split('.')
  return { [path]: collection(name, () => members.map(([member]) => member)), ...Object.fromEntries(members) }
}
