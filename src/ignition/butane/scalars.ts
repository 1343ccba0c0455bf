// Butane reads YAML with go-yaml, whose scalars are a blend of YAML 1.1 and 1.2.

const INTEGER = /^(?:0x[\da-f]+|0o[0-7]+|0b[01]+)$/i
const OLD_OCTAL = /^0[0-7]+$/
const DECIMAL = /^(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i

/** Unlike go-yaml, this refuses a fraction instead of cutting it off. */
export function parseInteger(text: string): number | undefined {
  if (text.startsWith('_')) return undefined
  const digits = text.replaceAll('_', '').replace(/^[-+]/, '')
  if (!INTEGER.test(digits) && !DECIMAL.test(digits)) return undefined
  const size = OLD_OCTAL.test(digits) ? Number.parseInt(digits, 8) : Number(digits)
  if (!Number.isSafeInteger(size)) return undefined
  return text.startsWith('-') && size > 0 ? -size : size
}

/** The YAML 1.1 words count even in quotes; `true` and `false` do not. */
export function parseBoolean(text: string, isQuoted: boolean): boolean | undefined {
  if (/^(?:y|Y|yes|Yes|YES|on|On|ON)$/.test(text)) return true
  if (/^(?:n|N|no|No|NO|off|Off|OFF)$/.test(text)) return false
  if (isQuoted) return undefined
  if (/^(?:true|True|TRUE)$/.test(text)) return true
  return /^(?:false|False|FALSE)$/.test(text) ? false : undefined
}
