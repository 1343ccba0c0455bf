/** One paragraph of a Debian control file. Field names are in lower case. */
export type Stanza = Map<string, string>

/** Continuation lines are joined by line feeds. Comments, and lines that are no field, are dropped. */
export function parseStanza(text: string): Stanza {
  const stanza: Stanza = new Map()
  let field: string | undefined
  for (const line of text.split(/\r?\n/)) {
    if (line.startsWith('#')) continue
    if (/^[ \t]/.test(line)) {
      if (field) stanza.set(field, `${stanza.get(field)}\n${line.trim()}`.trim())
      continue
    }
    const colon = line.indexOf(':')
    field = colon > 0 ? line.slice(0, colon).trim().toLowerCase() : undefined
    if (field) stanza.set(field, line.slice(colon + 1).trim())
  }
  return stanza
}

export function splitStanzas(text: string): string[] {
  return text.split(/\n(?:[ \t\r]*\n)+/)
}

/** The first choice of each relation in a field such as Depends, without versions and qualifiers. */
export function relationNames(field = ''): string[] {
  return field.split(',').flatMap((relation) => /^\s*([a-z0-9][a-z0-9+.-]*)/.exec(relation)?.[1] ?? [])
}
