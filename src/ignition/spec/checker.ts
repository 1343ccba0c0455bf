import type { Path } from '../../common/yaml-documents.ts'
import type { SpecVersion } from '../config.ts'
import type { Diagnose, Place } from '../input.ts'
import { isAtLeast } from './fields.ts'

const LONGEST_QUOTE = 200

/** What the rules need in order to judge one config and say where its faults are. */
export interface Checker {
  version: SpecVersion
  locate(path: Path): Place
  error(path: Path, message: string): void
  warn(path: Path, message: string): void
  /** Reports an error if the config's version is too old for `what`. */
  needs(version: SpecVersion, path: Path, what: string): void
}

export function checker(version: SpecVersion, locate: (path: Path) => Place, diagnose: Diagnose): Checker {
  const error = (path: Path, message: string): void => diagnose({ ...locate(path), severity: 'error', message })
  return {
    version,
    locate,
    error,
    warn: (path, message) => diagnose({ ...locate(path), severity: 'warning', message }),
    needs(minimum, path, what) {
      if (!isAtLeast(version, minimum)) error(path, `${what} needs Ignition spec ${minimum} or later, not ${version}`)
    },
  }
}

/** A name or path, made safe for a one-line message. Not for contents, URLs or hashes, which can be secret. */
export function quote(text: string): string {
  return JSON.stringify(text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}...` : text)
}

/** The entries of a list that may be absent, each with its path. */
export function* each<Entry>(list: readonly Entry[] | undefined, ...path: Path): Generator<[Entry, Path]> {
  for (const [index, entry] of list?.entries() ?? []) yield [entry, [...path, index]]
}
