import type { Target } from './butane/openshift.ts'
import { translateButane } from './butane/translate.ts'
import type { Config, SpecVersion } from './config.ts'
import { Diagnostics } from './diagnostics.ts'
import { type Document, documentsIn, holdsOnlyMachineConfigs } from './documents.ts'
import type { Diagnose, Diagnostic, Input, Source } from './input.ts'
import { mergeMachineConfigs } from './machine-config/merge.ts'
import { type MachineConfig, readMachineConfig } from './machine-config/read.ts'
import { mergeInputs } from './spec/merge.ts'
import type { Provenance } from './spec/provenance.ts'
import { readConfig } from './spec/read.ts'
import { serializeConfig } from './spec/serialize.ts'
import { validateConfig } from './spec/validate.ts'
import { lowerConfig } from './spec/versions.ts'

export { readSources } from './sources.ts'

export interface RenderOptions {
  /** Fail on warnings too. */
  strict?: boolean
  /** The result's spec version; by default the highest among the inputs. */
  specVersion?: SpecVersion
  /** Translate the `openshift` variant as `butane --raw` does: with fewer restrictions, and no kernel arguments. */
  raw?: boolean
}

export interface Rendered {
  config: Config
  warnings: Diagnostic[]
  /** Which input supplied or changed each file, unit and user; worked out when called. */
  provenance: () => Provenance[]
}

function toInput(document: Document, source: Source, target: Target, diagnose: Diagnose): Input | undefined {
  if (document.kind === 'butane') return translateButane(document.yaml, source, diagnose, target)
  const config = readConfig(document.value, document.locate, diagnose)
  return config && { name: source.name, config, locate: document.locate }
}

/** Each validated alone, in merge order. All MachineConfigs become one input, which stands where the first one did. */
function readInputs(items: readonly (Source | Input)[], target: Target, diagnose: Diagnose): Input[] {
  const inputs: Input[] = []
  const machineConfigs: MachineConfig[] = []
  let setIndex: number | undefined
  const add = (input: Input | undefined): void => {
    if (!input) return
    validateConfig(input, diagnose)
    inputs.push(input)
  }
  for (const item of items) {
    if ('config' in item) {
      add(item)
      continue
    }
    // What a failed export or download leaves behind.
    if (item.text.trim() === '') diagnose({ position: item.name, path: '', severity: 'warning', message: 'is empty' })
    for (const document of documentsIn(item, diagnose)) {
      if (document.kind !== 'machine-config') {
        add(toInput(document, item, target, diagnose))
        continue
      }
      const machineConfig = readMachineConfig(document, item.name, diagnose)
      for (const input of machineConfig.inputs) validateConfig(input, diagnose)
      machineConfigs.push(machineConfig)
      setIndex ??= inputs.length
    }
  }
  if (setIndex !== undefined) inputs.splice(setIndex, 0, mergeMachineConfigs(machineConfigs, diagnose))
  return inputs
}

/**
 * Merges Butane, MachineConfigs, Ignition JSON and ready-made inputs from left to right, validating each and the
 * result. Throws one InputError, `invalid-config`, that lists everything wrong.
 */
export function renderSources(items: readonly (Source | Input)[], options: RenderOptions = {}): Rendered {
  const diagnostics = new Diagnostics()
  const inputs = readInputs(items, options.raw ? 'raw' : 'machine', diagnostics.add)
  diagnostics.failOnErrors()
  if (inputs.length === 0 && items[0]) {
    const message = 'no input holds a config, so the result is empty'
    diagnostics.add({ position: items[0].name, path: '', severity: 'warning', message })
  }

  const { merged, provenance } = mergeInputs(inputs)
  validateConfig(merged, (diagnostic) => {
    const isError = diagnostic.severity === 'error'
    diagnostics.add(isError ? { ...diagnostic, message: `after merging, ${diagnostic.message}` } : diagnostic)
  })
  diagnostics.failOnErrors()

  const config = options.specVersion ? lowerConfig(merged, options.specVersion, diagnostics.add) : merged.config
  diagnostics.failOnErrors()
  if (options.strict) diagnostics.failOnWarnings()
  return { config, warnings: diagnostics.warnings, provenance }
}

/** A source's text in a form that names no local file. MachineConfigs stay as they are, to be ordered by name later. */
export function selfContainedText(source: Source): string {
  return holdsOnlyMachineConfigs(source) ? source.text : serializeConfig(renderSources([source]).config)
}
