import { randomUUID } from 'node:crypto'
import { OWN_ACCOUNT } from './accounts.ts'
import {
  collection,
  document,
  DONE,
  type Endpoints,
  link,
  Refusal,
  type Reply,
  type Request,
  ROOT,
} from './messages.ts'
import type { EmulatorState } from './state.ts'

const SESSION_SLOTS = 8
const FAILURES_BEFORE_LOCK = 3

export function sessionsPath({ behaviours }: EmulatorState): string {
  return behaviours.has('odd-session-path') ? `${ROOT}/Sessions` : `${ROOT}/SessionService/Sessions`
}

function checkPassword(state: EmulatorState, username: unknown, password: unknown): void {
  const locked = state.behaviours.has('locks-out') && state.failedLogins >= FAILURES_BEFORE_LOCK
  if (!locked && username === state.credentials.username && password === state.credentials.password) return
  state.failedLogins += 1
  if (state.behaviours.has('wrong-password-400')) throw new Refusal(400, 'UnauthorizedLoginAttempt', 'Login failed.')
  throw new Refusal(401, 'ResourceAtUriUnauthorized', 'Invalid username or password.')
}

export function authenticate(state: EmulatorState, { method, path, headers }: Request): void {
  const isOpenRoot = path === ROOT && !state.behaviours.has('root-needs-login')
  if (path === '/redfish' || isOpenRoot || (method === 'POST' && path === sessionsPath(state))) return
  const [, basic] = /^Basic (.+)$/.exec(headers.authorization ?? '') ?? []
  if (basic && !state.behaviours.has('no-basic')) {
    const [username, ...password] = Buffer.from(basic, 'base64').toString().split(':')
    checkPassword(state, username, password.join(':'))
  } else if (!state.sessions.has(String(headers['x-auth-token']))) {
    throw new Refusal(401, 'NoValidSession', 'There is no valid session established with the implementation.')
  }
  if (state.behaviours.has('licence-missing') && method !== 'DELETE') {
    throw new Refusal(403, 'OemLicenseNotPassed', 'Not licensed to perform this request.')
  }
  if (state.behaviours.has('password-change-required') && method !== 'DELETE' && path !== OWN_ACCOUNT) {
    const words = `The password provided for this account must be changed. PATCH it at the URI '${OWN_ACCOUNT}'.`
    throw new Refusal(403, 'PasswordChangeRequired', words)
  }
}

function logIn(state: EmulatorState, { body }: Request): Reply {
  if (state.behaviours.has('sessions-405')) throw new Refusal(405, 'OperationNotAllowed', 'POST is not allowed here.')
  checkPassword(state, body?.UserName, body?.Password)
  if (state.sessions.size >= SESSION_SLOTS) {
    throw new Refusal(503, 'RAC0218', 'The maximum number of user sessions is reached.')
  }
  const [token, id] = [randomUUID(), randomUUID()]
  const path = `${sessionsPath(state)}/${id}`
  state.sessions.set(token, path)
  const headers = { 'X-Auth-Token': token, ...(!state.behaviours.has('no-location') && { Location: path }) }
  return { status: 201, headers, body: { ...link(path), Id: id, UserName: state.credentials.username } }
}

export function sessionEndpoints(state: EmulatorState): Endpoints {
  if (state.behaviours.has('no-sessions')) return {}
  const path = sessionsPath(state)
  const endpoints: Endpoints = {
    [`${ROOT}/SessionService`]: document('SessionService.v1_1_8', () => ({
      ServiceEnabled: true,
      Sessions: link(path),
    })),
    [path]: { ...collection('Session', () => [...state.sessions.values()]), POST: (request) => logIn(state, request) },
  }
  for (const [token, session] of state.sessions) {
    const DELETE = (): Reply => {
      if (state.behaviours.has('logout-fails')) throw new Refusal(500, 'InternalError', 'The session is stuck.')
      state.sessions.delete(token)
      return DONE
    }
    endpoints[session] = { ...document('Session.v1_3_0', () => ({ UserName: state.credentials.username })), DELETE }
  }
  return endpoints
}
