import { resolve } from 'node:path'
import { InputError } from '../common/errors.ts'
import { pathOnHost, userPath } from '../common/user-files.ts'

export interface RegistryReference {
  kind: 'registry'
  /** Host, with its port if one was given. Docker Hub is `docker.io`. */
  registry: string
  repository: string
  /** `latest` where neither a tag nor a digest was given. A digest wins over a tag. */
  tag?: string
  digest?: string
}

export interface LayoutReference {
  kind: 'oci'
  path: string
  tag?: string
}

export interface DirectoryReference {
  kind: 'dir'
  path: string
}

export type ImageReference = RegistryReference | LayoutReference | DirectoryReference

export const DOCKER_HUB = 'docker.io'
export const DIGEST = /^(?:sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/

const MAX_LENGTH = 4096
const MAX_REPOSITORY_LENGTH = 255
const TAG = /^\w[\w.-]{0,127}$/
const PATH_COMPONENT = /^[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*$/
const HOST = /^(?:[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:.]+\])(?::[1-9]\d{0,4})?$/
const FORMS = 'write REGISTRY/NAME[:TAG][@DIGEST], oci:DIR[:TAG] or dir:DIR'

function invalid(text: string, fault: string, hint = FORMS): InputError {
  const shown = JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}...` : text)
  return new InputError('invalid-image-reference', `image reference ${shown} ${fault}`, { hint })
}

function parseLocal(text: string): LayoutReference | DirectoryReference {
  const rest = text.slice(4)
  // A colon further up the path belongs to a folder's name.
  const colon = text.startsWith('oci:') && rest.lastIndexOf(':') > rest.lastIndexOf('/') ? rest.lastIndexOf(':') : -1
  const path = colon < 0 ? rest : rest.slice(0, colon)
  if (path === '') throw invalid(text, 'names no folder')
  if (text.startsWith('dir:')) return { kind: 'dir', path }
  if (colon < 0) return { kind: 'oci', path }
  return { kind: 'oci', path, tag: checkTag(text, rest.slice(colon + 1)) }
}

function checkTag(text: string, tag: string): string {
  if (TAG.test(tag)) return tag
  throw invalid(text, 'has an invalid tag', 'a tag is 1 to 128 letters, digits, "_", "." and "-"')
}

function splitRegistry(text: string, name: string): { registry: string; repository: string } {
  const [first = '', ...others] = name.split('/')
  const namesHost = others.length > 0 && /[.:]|^localhost$/i.test(first)
  const host = namesHost ? first.toLowerCase() : DOCKER_HUB
  if (!HOST.test(host) || !URL.canParse(`https://${host}`)) throw invalid(text, 'has an invalid registry host or port')
  const registry = host === 'index.docker.io' || host === 'registry-1.docker.io' ? DOCKER_HUB : host
  const parts = namesHost ? others : [first, ...others]
  const repository = (registry === DOCKER_HUB && parts.length === 1 ? ['library', ...parts] : parts).join('/')
  if (repository.length > MAX_REPOSITORY_LENGTH) {
    throw invalid(text, `has a name longer than ${MAX_REPOSITORY_LENGTH} characters`)
  }
  if (!parts.every((part) => PATH_COMPONENT.test(part))) {
    throw invalid(text, 'has an invalid name', `names are lower-case letters, digits, ".", "_", "-" and "/"; ${FORMS}`)
  }
  return { registry, repository }
}

function parseRegistry(text: string): RegistryReference {
  const [named = '', digest, ...extra] = text.split('@')
  if (digest !== undefined && (extra.length > 0 || !DIGEST.test(digest))) {
    // What stands before a stray "@" may be a password.
    throw invalid(`...@${extra.at(-1) ?? digest}`, 'has an invalid digest', 'write NAME@sha256: and 64 hex digits')
  }
  const colon = named.lastIndexOf(':')
  const tagged = colon > named.lastIndexOf('/')
  const reference: RegistryReference = {
    kind: 'registry',
    ...splitRegistry(text, tagged ? named.slice(0, colon) : named),
  }
  if (tagged) reference.tag = checkTag(text, named.slice(colon + 1))
  if (digest) reference.digest = digest
  else reference.tag ??= 'latest'
  return reference
}

/** Throws an InputError that says what is wrong. Touches neither the disk nor the network. */
export function parseImageReference(text: string): ImageReference {
  if (text === '') throw invalid(text, 'is empty')
  if (text.length > MAX_LENGTH) throw invalid(text, `is longer than ${MAX_LENGTH} characters`)
  if (/\p{Cc}/u.test(text)) throw invalid(text, 'holds a control character')
  if (/^(?:dir|oci):/.test(text) && !text.startsWith('oci://')) return parseLocal(text)
  if (text.includes('://')) throw invalid(text.replace(/\/\/.*@/, '//'), 'is a URL', `leave the scheme out; ${FORMS}`)
  if (/^(?:\.{0,2}\/|\.{1,2}$)/.test(text)) {
    throw invalid(text, 'is a path', 'put dir: before a folder of boot files, or oci: before an OCI layout')
  }
  return parseRegistry(text)
}

/** The full spelling, which is the same for all the ways to write one registry reference. */
export function formatImageReference(reference: ImageReference): string {
  if (reference.kind === 'dir') return `dir:${reference.path}`
  const tag = reference.tag ? `:${reference.tag}` : ''
  if (reference.kind === 'oci') return `oci:${reference.path}${tag || (/:[^/]*$/.test(reference.path) ? '/' : '')}`
  return `${reference.registry}/${reference.repository}${tag}${reference.digest ? `@${reference.digest}` : ''}`
}

/** Anchors a relative path, so that a server started in another folder finds it. Other references pass unchanged. */
export function absoluteImageReference(text: string, baseDir: string): string {
  if (/^\.\.?\//.test(text)) return pathOnHost(resolve(userPath(baseDir), text))
  if (!/^(?:dir|oci):/.test(text)) return text
  const reference = parseImageReference(text)
  if (reference.kind === 'registry') return text
  return formatImageReference({ ...reference, path: pathOnHost(resolve(userPath(baseDir), reference.path)) })
}

/** Parses, and anchors a relative path in the working folder. */
export function resolveImageReference(text: string): ImageReference {
  const reference = parseImageReference(text)
  return reference.kind === 'registry' ? reference : { ...reference, path: pathOnHost(reference.path) }
}
