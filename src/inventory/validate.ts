import { resolve } from 'node:path'
import { z } from 'zod'
import type { Cluster } from '../api/cluster-schema.ts'
import { isWebUrl } from '../api/cluster.ts'
import type { Machine } from '../api/machine-schema.ts'
import type { Resource } from '../api/resource.ts'
import { describeError, InputError } from '../common/errors.ts'
import { suggest } from '../common/suggest.ts'
import type { Path } from '../common/yaml-documents.ts'
import { absoluteImageReference, parseImageReference } from '../images/reference.ts'
import { anchorDiskImage } from '../images/systems/reference.ts'

export interface Problem {
  path: Path
  message: string
  /** Set for a field that the schema does not have. */
  unknownField?: { suggestion: string | undefined }
}

/** Has a resource exactly when it has no problems. */
export interface Validated<R> {
  resource?: R
  problems: Problem[]
}

const TYPE_NAMES: Record<string, string> = { string: 'text', array: 'a list', object: 'a mapping', record: 'a mapping' }

function wording(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'invalid_key') return issue.issues[0]?.message
  if (issue.code === 'invalid_value') return `must be ${issue.values.join(' or ')}`
  if (issue.code !== 'invalid_type') return undefined
  if (issue.input === null) return 'has no value; write "" for empty text'
  return issue.input === undefined ? 'is required' : `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`
}

function fieldsAt(schema: unknown, path: Path): string[] {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault) return fieldsAt(schema.unwrap(), path)
  if (schema instanceof z.ZodPipe) return fieldsAt(schema.in, path)
  if (schema instanceof z.ZodArray) return fieldsAt(schema.element, path.slice(1))
  if (!(schema instanceof z.ZodObject)) return []
  return path.length === 0 ? Object.keys(schema.shape) : fieldsAt(schema.shape[String(path[0])], path.slice(1))
}

function problemsOf(schema: z.ZodType, issue: z.core.$ZodIssue): Problem[] {
  if (issue.code !== 'unrecognized_keys') return [{ path: issue.path, message: issue.message }]
  const fields = fieldsAt(schema, issue.path)
  return issue.keys.map((key) => {
    const suggestion = suggest(key, fields)
    const help = suggestion ? `did you mean "${suggestion}"?` : `the fields here are ${fields.join(', ')}`
    return { path: [...issue.path, key], message: `unknown field; ${help}`, unknownField: { suggestion } }
  })
}

function anchorNetbootImage(text: string, baseDir: string): string {
  parseImageReference(text)
  return absoluteImageReference(text, baseDir)
}

/** Makes the machine's image paths absolute, in place, since the server runs in another folder. */
function anchorImages({ spec: { host } }: Machine, baseDir: string): Problem[] {
  const anchors = [
    ['image', anchorDiskImage],
    ['netbootImage', anchorNetbootImage],
  ] as const
  return anchors.flatMap(([field, anchor]) => {
    const text = host.netboot[field]
    try {
      if (text !== undefined) host.netboot[field] = anchor(text, baseDir)
      return []
    } catch (error) {
      if (!(error instanceof InputError)) throw error
      return [{ path: ['spec', 'host', 'netboot', field], message: describeError(error) }]
    }
  })
}

function anchorClusterPaths({ spec: { binaries, controlPlane } }: Cluster, baseDir: string): void {
  const anchored = (text: string): string => (isWebUrl(text) ? text : resolve(baseDir, text))
  if (binaries?.source) binaries.source = anchored(binaries.source)
  if (controlPlane?.cni && !['flannel', 'none'].includes(controlPlane.cni))
    controlPlane.cni = anchored(controlPlane.cni)
}

/** Checks and normalises what a user wrote. Relative paths start at `baseDir`. */
export function validate<R extends Resource>(schema: z.ZodType<R>, value: unknown, baseDir: string): Validated<R> {
  const result = schema.safeParse(value, { error: wording })
  if (!result.success) return { problems: result.error.issues.flatMap((issue) => problemsOf(schema, issue)) }
  if (result.data.kind === 'Cluster') anchorClusterPaths(result.data, baseDir)
  const problems = result.data.kind === 'Machine' ? anchorImages(result.data, baseDir) : []
  return problems.length > 0 ? { problems } : { resource: result.data, problems }
}
