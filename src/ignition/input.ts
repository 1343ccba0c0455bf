import type { Path } from '../common/yaml-documents.ts'
import type { Config } from './config.ts'

export interface Place {
  /** `file:line:column`, or just a name for what has no file. */
  position: string
  /** The field as its author spelt it, such as `storage.files[0].contents.inline`; empty for the whole input. */
  path: string
}

export interface Diagnostic extends Place {
  severity: 'error' | 'warning'
  message: string
}

/** Readers carry on after an error, so that one run reports them all. */
export type Diagnose = (diagnostic: Diagnostic) => void

/** One config on its way into the merge, whatever language it was written in. */
export interface Input {
  /** How `--explain` names it. */
  name: string
  config: Config
  /** Where a field of `config`, given by Ignition's names, was written; or what it was generated from. */
  locate(path: Path): Place
}

/** A config's text, with what is needed to read the files that it names. */
export interface Source {
  /** The file's name, for messages. */
  name: string
  text: string
  filesDir?: string
}
