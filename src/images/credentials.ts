import { execFile } from 'node:child_process'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { keyOf } from '../api/resource.ts'
import type { Secret } from '../api/secret-schema.ts'
import { errorCode, InputError, OperatorError } from '../common/errors.ts'
import { isObject, type JsonObject, parseObject, textField } from '../common/json.ts'
import { readSmallFile } from './files.ts'
import { LIMITS } from './limits.ts'
import { DOCKER_HUB, type RegistryReference } from './reference.ts'

export interface Credential {
  /** Where it came from, for messages. */
  origin: string
  username: string
  password: string
  /** An OAuth refresh token, to trade for a bearer token. */
  identityToken?: string
  /** A bearer token, to send as it is. */
  registryToken?: string
}

const HELPER_TIMEOUT_MS = 30_000
const HUB_LOGIN = 'https://index.docker.io/v1/'

/** Keys come as `host`, `*.domain`, `host/team` and `https://host/v1/`. */
function covers(key: string, { registry, repository }: RegistryReference): boolean {
  const [written = '', ...path] = key
    .replace(/^https?:\/\//, '')
    .replace(/(?:\/v[12])?\/*$/, '')
    .split('/')
  const host = written.toLowerCase().replace(/^(?:index|registry-1)\.docker\.io$/, DOCKER_HUB)
  const [wanted, actual] = [host.split('.'), registry.split('.')]
  const sameHost = wanted.length === actual.length && wanted.every((label, i) => label === '*' || label === actual[i])
  return sameHost && path.every((segment, i) => segment === repository.split('/')[i])
}

/** The values whose keys cover the image, the most specific first. */
function matching(table: unknown, image: RegistryReference): unknown[] {
  const entries = Object.entries(isObject(table) ? table : {}).filter(([key]) => covers(key, image))
  return entries.sort(([a], [b]) => b.length - a.length).map(([, value]) => value)
}

function fromAuths(auths: unknown, image: RegistryReference, origin: string): Credential[] {
  return matching(auths, image).flatMap((entry) => {
    const [, user, password] = /^([^:]*):(.*?)\n?$/s.exec(fromBase64(textField(entry, 'auth') ?? '')) ?? []
    const credential = {
      origin,
      username: user ?? textField(entry, 'username') ?? '',
      password: password ?? textField(entry, 'password') ?? '',
      identityToken: textField(entry, 'identitytoken'),
      registryToken: textField(entry, 'registrytoken'),
    }
    return credential.password || credential.identityToken || credential.registryToken ? [credential] : []
  })
}

function fromBase64(text: string): string {
  return Buffer.from(text, 'base64').toString()
}

export function secretCredentials(secret: Secret, image: RegistryReference): Credential[] {
  const origin = `pull secret ${keyOf(secret.metadata)}`
  const modern = secret.data['.dockerconfigjson']
  const config = parseObject(fromBase64(modern ?? secret.data['.dockercfg'] ?? ''))
  if (!config) {
    throw new InputError('bad-pull-secret', `${origin} has no JSON object under .dockerconfigjson or .dockercfg`, {
      hint: 'it must be a Secret of type kubernetes.io/dockerconfigjson or kubernetes.io/dockercfg',
    })
  }
  return fromAuths(modern === undefined ? config : config.auths, image, origin)
}

interface HelperOptions {
  env: NodeJS.ProcessEnv
  signal: AbortSignal | undefined
}

function askHelper(name: string, server: string, options: HelperOptions): Promise<JsonObject | undefined> {
  const program = `docker-credential-${name}`
  return new Promise((resolve, reject) => {
    const fail = (fault: string): void => reject(new OperatorError('credential-helper', `${program} ${fault}`))
    if (!/^[\w.-]+$/.test(name)) return fail('is not a valid name for a credential helper')
    const limits = { timeout: HELPER_TIMEOUT_MS, killSignal: 'SIGKILL' } as const
    // Its output is never quoted, since it may hold the secret.
    const child = execFile(program, ['get'], { ...options, ...limits }, (error, stdout) => {
      const answer = parseObject(stdout)
      if (!error) return answer ? resolve(answer) : fail('did not answer in JSON')
      if (/credentials not found/i.test(stdout)) return resolve(undefined)
      if (errorCode(error) === 'ENOENT') return fail('is not on the PATH')
      fail(error.killed ? 'did not answer in time' : `failed with status ${error.code}`)
    })
    child.stdin?.on('error', () => {}).end(server)
  })
}

/** What `docker login` left for this image's registry. */
export async function dockerCredentials(image: RegistryReference, options: HelperOptions): Promise<Credential[]> {
  const path = join(options.env.DOCKER_CONFIG || join(options.env.HOME || homedir(), '.docker'), 'config.json')
  const text = (await readSmallFile(path, LIMITS.documentBytes))?.toString()
  if (!text?.trim()) return []
  const config = parseObject(text)
  if (!config) throw new InputError('bad-docker-config', `${path} is not a JSON object`)
  const inFile = fromAuths(config.auths, image, path)
  const helper = matching(config.credHelpers, image)[0] ?? config.credsStore
  if (typeof helper !== 'string' || helper === '') return inFile
  const server = image.registry === DOCKER_HUB ? HUB_LOGIN : image.registry
  const answer = await askHelper(helper, server, options).catch((error: unknown) => {
    if (inFile.length === 0) throw error
  })
  const [username = '', password] = [textField(answer, 'Username'), textField(answer, 'Secret')]
  if (!password) return inFile
  const login = username === '<token>' ? { password: '', identityToken: password } : { password }
  return [{ origin: `docker-credential-${helper}`, username, ...login }, ...inFile]
}
