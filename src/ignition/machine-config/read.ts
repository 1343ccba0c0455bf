import { isObject } from '../../common/json.ts'
import { suggest } from '../../common/suggest.ts'
import { type Path } from '../../common/yaml-documents.ts'
import { inside, type Located } from '../documents.ts'
import type { Diagnose, Input, Place } from '../input.ts'
import { type Checker, checker, quote } from '../spec/checker.ts'
import { readConfig } from '../spec/read.ts'
import { convertSpec2, isSpec2 } from './spec-2.ts'

export const API_VERSION = 'machineconfiguration.openshift.io/v1'
const ROLE_LABEL = 'machineconfiguration.openshift.io/role'
const KERNEL_ARGUMENTS_SPEC = '3.3.0'
const TOP_KEYS = ['apiVersion', 'kind', 'metadata', 'spec', 'status']
/** The fields that OpenShift's own services apply, and what to do without them. */
const NOT_APPLIED: Record<string, string> = {
  fips: 'use an OS image that is built for FIPS',
  kernelType: 'use an OS image that has this kernel',
  extensions: 'install the packages from a unit, or use an OS image that has them',
  osImageURL: "choose the OS with the machine's --image",
  baseOSExtensionsContainerImage: 'use an OS image that has the extensions',
}
const SPEC_KEYS = ['config', 'kernelArguments', ...Object.keys(NOT_APPLIED)]

export interface MachineConfig {
  name: string
  role: string | undefined
  place: Place
  /** Its `config` and then its `kernelArguments`, where it has them. */
  inputs: Input[]
}

function isEmpty(value: unknown): boolean {
  return !value || (typeof value === 'object' && Object.keys(value).length === 0)
}

function mappingAt(value: unknown, path: Path, check: Checker): Record<string, unknown> {
  if (isObject(value)) return value
  if (value !== undefined && value !== null) check.error(path, 'expected a mapping')
  return {}
}

function warnOfUnknownKeys(mapping: object, known: string[], path: Path, check: Checker): void {
  for (const key of Object.keys(mapping).filter((name) => !known.includes(name))) {
    const meant = suggest(key.replace(/[_-]/g, ''), known)
    const advice = meant ? `; did you mean "${meant}"?` : SPEC_KEYS.includes(key) ? '; indent it under "spec"' : ''
    check.warn([...path, key], `unknown key ${quote(key)} is ignored${advice}`)
  }
}

function kernelArguments(value: unknown, name: string, check: Checker): Input | undefined {
  const path = ['spec', 'kernelArguments']
  if (value === undefined || value === null) return undefined
  if (!Array.isArray(value)) {
    check.error(path, 'expected a list of strings')
    return undefined
  }
  const indexes = new Map<string, number>()
  for (const [index, argument] of (value as unknown[]).entries()) {
    const at = [...path, index]
    if (typeof argument !== 'string') check.error(at, 'expected a string; put it in quotes')
    else if (argument.trim() === '') check.warn(at, 'an empty kernel argument is ignored')
    else if (indexes.has(argument)) check.warn(at, 'Ignition sets an argument only once, so this repeat is left out')
    else indexes.set(argument, index)
  }
  if (indexes.size === 0) return undefined
  const written = [...indexes.values()]
  return {
    name,
    config: { ignition: { version: KERNEL_ARGUMENTS_SPEC }, kernelArguments: { shouldExist: [...indexes.keys()] } },
    locate: ([, , index]) => check.locate(typeof index === 'number' ? [...path, written[index] ?? index] : path),
  }
}

function ignitionOf(written: Located, diagnose: Diagnose): Omit<Input, 'name'> | undefined {
  const { value, locate } = written
  if (isEmpty(value)) return undefined
  if (isSpec2(value)) return convertSpec2(written, diagnose)
  const config = readConfig(value, locate, diagnose)
  return config && { config, locate }
}

export function readMachineConfig(document: Located, file: string, diagnose: Diagnose): MachineConfig {
  const check = checker(KERNEL_ARGUMENTS_SPEC, document.locate, diagnose)
  const object = mappingAt(document.value, [], check)
  const metadata = mappingAt(object.metadata, ['metadata'], check)
  const spec = mappingAt(object.spec, ['spec'], check)
  const role = mappingAt(metadata.labels, ['metadata', 'labels'], check)[ROLE_LABEL]
  const name = typeof metadata.name === 'string' ? metadata.name : ''

  if ((object.apiVersion ?? API_VERSION) !== API_VERSION) check.error(['apiVersion'], `must be ${API_VERSION}`)
  if (name === '') {
    const fault = (metadata.name ?? '') === '' ? 'is missing' : 'must be a string; put it in quotes'
    check.error(['metadata', 'name'], `${fault}; MachineConfigs are merged in the order of their names`)
  }
  warnOfUnknownKeys(object, TOP_KEYS, [], check)
  warnOfUnknownKeys(spec, SPEC_KEYS, ['spec'], check)
  for (const [key, advice] of Object.entries(NOT_APPLIED)) {
    if (isEmpty(spec[key]) || (key === 'kernelType' && spec[key] === 'default')) continue
    check.warn(['spec', key], `${key} is left out, since only OpenShift applies it; ${advice}`)
  }

  const inputName = `${name} in ${file}`
  const ignition = ignitionOf(inside(document, ['spec', 'config'], spec.config), diagnose)
  const inputs = [ignition && { name: inputName, ...ignition }, kernelArguments(spec.kernelArguments, inputName, check)]
  return {
    name,
    role: typeof role === 'string' ? role : undefined,
    place: document.locate(['metadata', 'name']),
    inputs: inputs.filter((input) => input !== undefined),
  }
}
