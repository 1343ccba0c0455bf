import { z } from 'zod'
import type { ErrorCode } from '../common/error-codes.ts'
import { parseDuration } from '../common/duration.ts'
import { describeError } from '../common/errors.ts'
import { isLabelKey, isLabelValue, isName, LABEL_RULE, NAME_RULE, quoted } from './names.ts'
import { isSshPublicKey } from './ssh-key.ts'

const MAX_LABELS = 256
const LONGEST_LIMIT_MS = 480 * 3_600_000
const MAX_ANNOTATION_BYTES = 256 * 1024
const MAX_INLINE_LENGTH = 256 * 1024

/** A string that passes `test`; a refusal quotes it, so this is not for secrets. */
export function checked(test: (text: string) => boolean, fault: string): z.ZodString {
  return z.string().refine(test, { error: ({ input }) => `${quoted(input)} ${fault}` })
}

/** Text that ends up in boot scripts and URLs, where a line break would start something else. */
export function line(maxLength: number): z.ZodString {
  return z
    .string()
    .min(1, 'is empty')
    .max(maxLength, `is longer than ${maxLength} characters`)
    .regex(/^\P{Cc}*$/u, 'holds a control character')
}

export const name = checked(isName, `is not a valid name; ${NAME_RULE}`)

export const dataKey = checked((key) => /^[\w.-]{1,253}$/.test(key), 'is not a key of letters, digits, "-", "_", "."')

export const reference = z.strictObject({ name, namespace: name.optional() })
export const keyReference = reference.extend({ key: dataKey })

/** The fields that say where a file's or a config's text is, to be checked by `oneContent`. */
export const content = {
  inline: z.string().max(MAX_INLINE_LENGTH, 'is larger than 256 KiB; put it in a Secret').optional(),
  secretRef: keyReference.optional(),
  configMapRef: keyReference.optional(),
}

export const oneContent = z.refine<Partial<Record<keyof typeof content, unknown>>>(
  ({ inline, secretRef, configMapRef }) =>
    [inline, secretRef, configMapRef].filter((x) => x !== undefined).length === 1,
  'needs exactly one of inline, secretRef and configMapRef',
)

/** A manifest's scalars arrive as text. */
export const boolean = z.union([z.boolean(), z.stringbool()], { error: 'must be true or false' })

export function parsedBy(schema: z.ZodString, parse: (text: string) => unknown): z.ZodString {
  return schema.superRefine((text, context) => {
    try {
      parse(text)
    } catch (error) {
      context.addIssue({ code: 'custom', message: describeError(error) })
    }
  })
}

/** A Go duration that a timer can wait for. */
export const timeLimit = parsedBy(line(64), (text) => {
  const ms = parseDuration(text)
  if (ms < 1 || ms > LONGEST_LIMIT_MS) throw new RangeError(`${quoted(text)} is not between 1ms and 480h`)
})

const labelKey = checked(isLabelKey, `is not a valid key; after an optional "domain/", ${LABEL_RULE}`)

export const labels = z
  .record(labelKey, checked(isLabelValue, `is not a valid label value; ${LABEL_RULE}`))
  .refine((all) => Object.keys(all).length <= MAX_LABELS, `has more than ${MAX_LABELS} labels`)

const annotations = z
  .record(labelKey, z.string())
  .refine((all) => Buffer.byteLength(Object.entries(all).flat().join('')) <= MAX_ANNOTATION_BYTES, 'exceeds 256 KiB')

/** The part of `ObjectMeta` that users write. */
export const metadata = z.strictObject({ name, labels: labels.optional(), annotations: annotations.optional() })

export const namespacedMetadata = metadata.extend({ namespace: name.optional() })

/** Stored as any text, since a later release may have written it. */
export const storedCode = z.string() as z.ZodType<ErrorCode>

/** Scalars arrive as text from a manifest. `unit` may follow the digits. */
export function wholeNumber(least: number, most: number, unit = ''): z.ZodType<number> {
  const rule = `must be a whole number from ${least} to ${most}`
  const digits = new RegExp(`^\\d+(?:${unit})?$`)
  const read = (value: unknown): unknown =>
    typeof value === 'string' && digits.test(value) ? Number.parseInt(value) : value
  return z.preprocess(read, z.int({ error: rule, abort: true }).min(least, rule).max(most, rule))
}

const MAX_SSH_KEYS = 1000

export const sshKeys = z
  .array(z.string().trim().max(16_384).refine(isSshPublicKey, 'is not a whole SSH public key on one line'))
  .max(MAX_SSH_KEYS, `has more than ${MAX_SSH_KEYS} keys`)
