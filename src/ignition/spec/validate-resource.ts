import type { Path } from '../../common/yaml-documents.ts'
import type { Resource } from '../config.ts'
import { type Checker, each, quote } from './checker.ts'
import { dataUrlFault } from './data-url.ts'
import { embeddedFault } from './embedded.ts'
import { isHttp, parseUrl, schemeOf } from './url.ts'

const SCHEMES = ['http', 'https', 'tftp', 's3', 'gs', 'arn', 'data']
const DIGEST_LENGTHS = new Map([
  ['sha256', 64],
  ['sha512', 128],
])

const INVALID_URL = 'this is not a valid URL; check the host and port, and percent-encode spaces and % signs'

function isS3Object(arn: string): boolean {
  const resource = /^(?!\/)[^:]*:s3:[^:]*:[^:]*:(.*)$/.exec(arn)?.[1]
  return resource !== undefined && arn.split('/').length >= (resource.startsWith('accesspoint/') ? 3 : 2)
}

function checkSource(source: string, path: Path, check: Checker): void {
  if (schemeOf(source) === 'data') {
    const fault = dataUrlFault(source)
    if (fault) check.error(path, fault)
    return
  }
  const url = parseUrl(source)
  if (!url) return check.error(path, INVALID_URL)
  const { scheme, body, query } = url
  if (!SCHEMES.includes(scheme)) {
    const fault = scheme ? `the URL scheme ${quote(scheme)} is not supported` : 'the source has no URL scheme'
    return check.error(path, `${fault}; use one of ${SCHEMES.join(', ')}`)
  }
  if (scheme === 'gs') check.needs('3.2.0', path, 'a gs: URL')
  if (scheme === 'arn') check.needs('3.4.0', path, 'an arn: URL')
  if (scheme === 'arn' && !isS3Object(body)) {
    check.error(path, 'the ARN must name an S3 object, as in arn:aws:s3:::bucket/key')
  }
  if ((scheme === 's3' || scheme === 'arn') && new URLSearchParams(query).get('versionId') === '') {
    check.error(path, 'versionId is empty; give the version of the S3 object, or leave it out')
  }
}

/** Whether the hash is well formed. */
function checkHash(hash: string, path: Path, check: Checker): boolean {
  const dash = hash.indexOf('-')
  const [algorithm, digest] = [hash.slice(0, Math.max(dash, 0)), hash.slice(dash + 1)]
  const length = DIGEST_LENGTHS.get(algorithm)
  if (algorithm === 'sha256') check.needs('3.1.0', path, 'a sha256 hash')
  if (!length) {
    check.error(path, 'a hash is "sha512-" or "sha256-" followed by the digest in hex')
  } else if (Buffer.byteLength(digest) !== length) {
    check.error(path, `a ${algorithm} hash has ${length} hex digits, and this one has ${digest.length}`)
  } else if (/[^0-9a-f]/i.test(digest)) {
    check.warn(path, 'the hash is not in hex, so no contents will match it')
  }
  return digest.length === length
}

function checkHeaders({ source, httpHeaders }: Resource, path: Path, check: Checker): void {
  if (!httpHeaders?.length) return
  if (!isHttp(schemeOf(source ?? '')))
    check.error([...path, 'httpHeaders'], 'HTTP headers need an http or https source')
  for (const [{ name, value }, at] of each(httpHeaders, ...path, 'httpHeaders')) {
    if (!name) check.error([...at, 'name'], 'an HTTP header needs a name')
    if (value === '') check.error([...at, 'value'], 'the value is empty; leave it out to remove an earlier header')
  }
}

export function checkResource(resource: Resource | undefined, path: Path, check: Checker): void {
  if (!resource) return
  const { source, compression, verification: { hash } = {} } = resource
  const hashPath = [...path, 'verification', 'hash']
  if (source) checkSource(source, [...path, 'source'], check)
  if (compression && compression !== 'gzip') {
    check.error([...path, 'compression'], `compression ${quote(compression)} is not supported; use gzip or none at all`)
  }
  const wellFormed = hash !== undefined && checkHash(hash, hashPath, check)
  // Spec 3.0.0 asks this of files only.
  if (hash !== undefined && source === undefined && (check.version !== '3.0.0' || path[0] === 'storage')) {
    check.error(hashPath, 'a hash needs a source to verify')
  }
  checkHeaders(resource, path, check)
  const fault = embeddedFault(resource)
  if (fault === 'compression') {
    check.error([...path, 'compression'], 'compression is gzip, but the data is not; compress it or remove this field')
  } else if (fault === 'hash' && wellFormed) {
    check.error(hashPath, 'the hash does not match the contents; it must be that of the uncompressed data')
  }
}
