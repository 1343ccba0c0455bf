// Apart from the schema, so that reading a Secret does not load zod.
import type { Secret } from './secret-schema.ts'

/** A Secret's `data`, from those of the values that are given. */
export function secretData(values: Record<string, string | Buffer | undefined>): Secret['data'] {
  return Object.fromEntries(
    Object.entries(values).flatMap(([key, value]) =>
      value === undefined ? [] : [[key, Buffer.from(value).toString('base64')]],
    ),
  )
}

/** One value of a map of base64, such as a Secret's `data`, as text. */
export function decodedText(data: Record<string, string> | undefined, key: string): string | undefined {
  const value = data?.[key]
  return typeof value === 'string' ? Buffer.from(value, 'base64').toString() : undefined
}

export function secretText({ data }: Secret, key: string): string | undefined {
  return decodedText(data, key)
}
