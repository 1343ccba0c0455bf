// Tells what a text holds by its content; a file's name plays no part.
import { isObject } from '../common/json.ts'
import { formatPath, type Path, type YamlDocument, yamlDocuments } from '../common/yaml-documents.ts'
import { withoutAddedLineBreak } from './butane/last-line.ts'
import type { Diagnose, Place, Source } from './input.ts'
import { jsonDocument, type TypedDocument } from './json-document.ts'
import { asKubernetesReads } from './machine-config/kubernetes-yaml.ts'
import { quote } from './spec/checker.ts'

/** A value with JSON's types, and where its fields were written. */
export interface Located {
  value: unknown
  locate: (path: Path) => Place
}

export type Document = { kind: 'butane'; yaml: YamlDocument } | ({ kind: 'ignition' | 'machine-config' } & Located)

const EXPECTED = 'expected Butane, a MachineConfig or Ignition JSON'
const CLOUD_CONFIG = 'this is a cloud-config, which Ignition does not read; rewrite it in Butane'
const FIRST_LINES: [RegExp, string][] = [
  [/^\s*#cloud-config\b/, CLOUD_CONFIG],
  [/^\s*\/[/*]/, 'JSON has no comments, and those of YAML start with #'],
  [/^#!/, 'this is a script, which Ignition does not run; put it in storage.files and start it from a systemd unit'],
]
const CLOUD_CONFIG_KEYS = ['write_files', 'runcmd', 'bootcmd', 'coreos', 'packages', 'ssh_authorized_keys', 'users']
const CONTAINER_LINUX_KEYS = ['networkd', 'etcd', 'flannel', 'docker', 'update', 'locksmith']

export function inside({ locate }: Located, prefix: Path, value: unknown): Located {
  return { value, locate: (path) => locate([...prefix, ...path]) }
}

function located({ value, locate }: TypedDocument): Located {
  return { value, locate: (path) => ({ position: locate(path), path: formatPath(path) }) }
}

function refuse({ locate }: Located, path: Path, message: string, diagnose: Diagnose): [] {
  diagnose({ ...locate(path), severity: 'error', message })
  return []
}

function isKubernetesObject(value: unknown): boolean {
  return isObject(value) && !('variant' in value) && ('kind' in value || 'apiVersion' in value)
}

function machineConfigsIn(object: Located, diagnose: Diagnose, impliedKind?: string): Document[] {
  if (!isObject(object.value)) return refuse(object, [], 'expected a MachineConfig', diagnose)
  const { kind = impliedKind, items } = object.value
  if (kind === 'MachineConfig') return [{ kind: 'machine-config', ...object }]
  if (typeof kind !== 'string') return refuse(object, ['kind'], 'is missing; write "kind: MachineConfig"', diagnose)
  if (kind !== 'List' && kind !== 'MachineConfigList') {
    const advice = 'only MachineConfig and List are; apply it to the cluster, or put what it sets in a MachineConfig'
    return refuse(object, ['kind'], `the kind ${quote(kind)} is not rendered: ${advice}`, diagnose)
  }
  if (items === null) return []
  if (!Array.isArray(items)) return refuse(object, ['items'], 'expected a list of MachineConfigs', diagnose)
  const itemKind = kind === 'List' ? undefined : 'MachineConfig'
  return items.flatMap((item, index) => machineConfigsIn(inside(object, ['items', index], item), diagnose, itemKind))
}

/** Why a mapping without a `variant` is something other than Butane that forgot it. */
function otherLanguage(value: Record<string, unknown>): string | undefined {
  if ('variant' in value || 'version' in value) return undefined
  if (isObject(value.ignition) && 'version' in value.ignition) {
    return 'an Ignition config must be JSON, in a file of its own; for YAML, write Butane with a variant and a version'
  }
  const files = isObject(value.storage) && Array.isArray(value.storage.files) ? value.storage.files : []
  if (CONTAINER_LINUX_KEYS.some((key) => key in value) || files.some((file) => isObject(file) && file.filesystem)) {
    return 'this is a Container Linux Config, which gives spec 2; rewrite it in Butane, with "variant: flatcar"'
  }
  return CLOUD_CONFIG_KEYS.some((key) => key in value) ? CLOUD_CONFIG : undefined
}

function fromYaml({ name, text }: Source, diagnose: Diagnose): Document[] {
  let isFaulty = false
  const onFault = (fault: string): void => {
    isFaulty = true
    const end = fault.indexOf(': ', name.length)
    diagnose({ position: fault.slice(0, end), path: '', severity: 'error', message: fault.slice(end + 2) })
  }
  const documents = [...yamlDocuments(text, name, onFault)]
  const respelt = isFaulty || isKubernetesObject(documents.at(-1)?.value) ? text : withoutAddedLineBreak(text)
  return (respelt === text ? documents : [...yamlDocuments(respelt, name, onFault)]).flatMap((yaml): Document[] => {
    if (isKubernetesObject(yaml.value)) return machineConfigsIn(located(asKubernetesReads(yaml)), diagnose)
    const problem = isObject(yaml.value) ? otherLanguage(yaml.value) : EXPECTED
    return problem ? refuse(located(yaml), [], problem, diagnose) : [{ kind: 'butane', yaml }]
  })
}

export function documentsIn(source: Source, diagnose: Diagnose): Document[] {
  const { name, text } = source
  const refuseAll = (message: string): [] => {
    diagnose({ position: `${name}:1:1`, path: '', severity: 'error', message })
    return []
  }
  if (/^\s*```/.test(text)) return refuseAll('this is a Markdown code block; remove the lines with ```')
  const [, foreign] = FIRST_LINES.find(([pattern]) => pattern.test(text)) ?? []
  // To YAML a first line with # is a comment, which a real config may have too.
  if (foreign && !/^(?:variant|kind):/m.test(text)) return refuseAll(foreign)
  if (!/^\s*[{[]/.test(text) || /^---/m.test(text)) return fromYaml(source, diagnose)

  // YAML's flow style starts as JSON does, and is not held to JSON's rules.
  const mayBeYaml = /^\s*\{/.test(text) && /[{,\s]['"]?(?:variant|kind)['"]?\s*:/.test(text) && !/^\s*\{\s*"/.test(text)
  if (mayBeYaml) return fromYaml(source, diagnose)
  const json = jsonDocument(text, name, (position, message) => {
    diagnose({ position, path: '', severity: 'error', message })
  })
  if (!json) return []
  if (!isObject(json.value)) return refuse(located(json), [], EXPECTED, diagnose)
  if ('variant' in json.value) return fromYaml(source, diagnose)
  if (isKubernetesObject(json.value)) return machineConfigsIn(located(json), diagnose)
  return [{ kind: 'ignition', ...located(json) }]
}

/** Whether a source has nothing but MachineConfigs, of which it may have none. False if it cannot be parsed. */
export function holdsOnlyMachineConfigs(source: Source): boolean {
  let isReadable = true
  const documents = documentsIn(source, () => (isReadable = false))
  return isReadable && documents.every(({ kind }) => kind === 'machine-config')
}
