/** Such as `n1, n2 and 30 more`. */
export function someOf(names: string[], shown = 5): string {
  const more = names.length > shown ? ` and ${names.length - shown} more` : ''
  return names.slice(0, shown).join(', ') + more
}
