// Says what went wrong on which machines, in a length that does not grow with the fleet.
import { someOf } from '../common/some-of.ts'

const MAX_ENTRIES = 10

/** What there is to say of one machine. */
export interface Finding {
  name: string
  text: string
}

/** The text without what differs from machine to machine: its name, and words with digits, such as addresses. */
export function shapeOf({ name, text }: Finding): string {
  return text.replace(/[\w.:-]+/g, (word) => (/\d/.test(word) || word.replace(/[.:]$/, '') === name ? '#' : word))
}

export function groupBy<T>(things: T[], keyOf: (thing: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>()
  for (const thing of things) {
    const key = keyOf(thing)
    if (!groups.get(key)?.push(thing)) groups.set(key, [thing])
  }
  return [...groups.values()]
}

const namesOf = (findings: Finding[]): string => someOf(findings.map(({ name }) => name))

/** Each text once, after the machines that have it. Where those are too many, one example of each kind of text. */
export function summarizeFindings(findings: Finding[]): string[] {
  const same = groupBy(findings, ({ text }) => text)
  if (same.length <= MAX_ENTRIES) return same.map((group) => `${namesOf(group)}: ${group[0].text}`)
  const alike = groupBy(findings, shapeOf)
  const entries = alike
    .slice(0, MAX_ENTRIES)
    .map(([{ name, text }, ...rest]) => `${name}: ${text}${rest.length > 0 ? `\nlikewise ${namesOf(rest)}` : ''}`)
  const others = alike.slice(MAX_ENTRIES).flat()
  return others.length > 0 ? [...entries, `${namesOf(others)}: other causes, which --json gives`] : entries
}

/** A heading, and under it the entries. The further lines of an entry are indented further. */
export function listUnder(heading: string, entries: string[]): string {
  const indented = entries.map((entry) => entry.replace(/\r?\n */g, '\n    '))
  return [entries.length > 0 ? `${heading}:` : heading, ...indented].join('\n  ')
}
