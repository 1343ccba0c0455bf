// A schema's complaints, in an operator's words.
import { z } from 'zod'
import { suggest } from '../common/suggest.ts'
import type { Path } from '../common/yaml-documents.ts'

export interface Problem {
  path: Path
  message: string
  /** Set for a field that the schema does not have. */
  unknownField?: { suggestion: string | undefined }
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
  if (schema instanceof z.ZodRecord) return fieldsAt(schema.valueType, path.slice(1))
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

/** Has a value exactly when it has no problems. */
export function parseWith<T>(schema: z.ZodType<T>, given: unknown): { value?: T; problems: Problem[] } {
  const { data, error } = schema.safeParse(given, { error: wording })
  return { value: data, problems: error?.issues.flatMap((issue) => problemsOf(schema, issue)) ?? [] }
}
