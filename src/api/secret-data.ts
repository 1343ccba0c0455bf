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

export function secretText({ data }: Secret, key: string): string | undefined {
  return Object.hasOwn(data, key) ? Buffer.from(data[key] ?? '', 'base64').toString() : undefined
}
