// The spelling rules of names, labels and MACs, without zod so that selectors can use them.
const DNS_SUBDOMAIN = /^[a-z0-9](?:[a-z0-9-]*[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]*[a-z0-9])?)*$/
const LABEL_PART = /^[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?$/
const MAC_SPELLINGS = [/^[\da-f]{12}$/, /^[\da-f]{4}([.-])[\da-f]{4}\1[\da-f]{4}$/, /^[\da-f]{6}-[\da-f]{6}$/]
const MAC_IN_OCTETS = /^[\da-f]{1,2}([:-])[\da-f]{1,2}(?:\1[\da-f]{1,2}){4}$/

export const NAME_RULE = 'use at most 253 lower-case letters, digits, "-" and ".", with a letter or digit at each end'
export const LABEL_RULE = 'use at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end'

export function isName(text: string): boolean {
  return text.length <= 253 && DNS_SUBDOMAIN.test(text)
}

export function isLabelKey(text: string): boolean {
  const slash = text.indexOf('/')
  return (slash < 0 || isName(text.slice(0, slash))) && LABEL_PART.test(text.slice(slash + 1))
}

export function isLabelValue(text: string): boolean {
  return text === '' || LABEL_PART.test(text)
}

/** Lower case with colons, from the spellings that BMCs, switches and operating systems print. */
export function normalizeMac(text: string): string | undefined {
  const lower = text.trim().toLowerCase()
  if (MAC_IN_OCTETS.test(lower)) return lower.replaceAll('-', ':').replace(/\b(?=\w\b)/g, '0')
  if (!MAC_SPELLINGS.some((spelling) => spelling.test(lower))) return undefined
  return lower.replace(/[.-]/g, '').replace(/..(?!$)/g, '$&:')
}

/** A value for a message: quoted, and cut short if it is long. */
export function quoted(value: unknown): string {
  const text = String(value)
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}...` : text)
}
