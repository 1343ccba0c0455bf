const FILLER = [
  /^(to be filled.*|default string|not (specified|available|applicable|defined)|unspecified)$/i,
  /^(n\/?a|none|null|unknown|0123456789|[-0.\s]+|f{8}[-f]*)$/i,
]

/** What a manufacturer left in a field that it never filled in. */
export function isFiller(text: string): boolean {
  return FILLER.some((pattern) => pattern.test(text))
}
