import type { BootNic } from '../../api/machine-schema.ts'
import { completed, networkFaults } from '../../api/network-checks.ts'
import { type Network, networkSchema } from '../../api/network-schema.ts'
import { parseWith } from '../../api/problems.ts'
import { InputError } from '../../common/errors.ts'
import { isObject } from '../../common/json.ts'
import { formatPath, yamlDocuments } from '../../common/yaml-documents.ts'
import { filledIn, isTemplate, renderSkeleton } from '../../go-template/as-data.ts'
import type { Value } from '../../go-template/values.ts'

const NAME = 'network'
const FAULTS_SHOWN = 10

/** A rack's machines have one skeleton, and reading YAML is the slow part. */
let last = { text: '', value: undefined as unknown }

function refuse(faults: string[]): InputError {
  return new InputError('invalid-network', faults.slice(0, FAULTS_SHOWN).join('; '))
}

/** The one document of a netplan file. Throws an InputError. */
export function parseNetworkText(text: string, name: string): unknown {
  const faults: string[] = []
  const [document, second] = [...yamlDocuments(text, name, (fault) => faults.push(fault))]
  if (faults.length > 0) throw refuse(faults)
  if (!document || second) throw refuse([`${name} ${second ? 'has several YAML documents' : 'is empty'}`])
  return document.value
}

/** A key with no value is an empty mapping to netplan, as in `eno1:`. */
function mapTexts(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === 'string') return change(value)
  if (Array.isArray(value)) return value.map((item) => mapTexts(item, change))
  if (!isObject(value)) return value ?? {}
  const entries = Object.entries(value).map(([key, inner]) => [change(key), mapTexts(inner, change)] as const)
  const twice = entries.find(([key], index) => entries.findIndex(([other]) => other === key) < index)
  if (twice) throw refuse([`${NAME}: "${twice[0]}" appears twice`])
  return Object.fromEntries(entries)
}

function rendered(source: unknown, data: Value): unknown {
  if (typeof source === 'string') {
    const skeleton = renderSkeleton(NAME, source, data)
    if (skeleton.text !== last.text || !last.value)
      last = { text: skeleton.text, value: parseNetworkText(skeleton.text, NAME) }
    return mapTexts(last.value, (text) => filledIn(text, skeleton))
  }
  return mapTexts(source, (text) => {
    const skeleton = isTemplate(text) && renderSkeleton(`${NAME}: ${JSON.stringify(text)}`, text, data)
    return skeleton ? filledIn(skeleton.text, skeleton) : text
  })
}

/** `source` is a mapping whose texts may be templates, or the text of one. Throws an InputError. */
export function readNetwork(source: unknown, data: Value, nics: BootNic[]): Network {
  const document = rendered(source, data)
  const inner = isObject(document) && Object.keys(document).join() === NAME ? document.network : document
  const { value, problems } = parseWith(networkSchema, inner)
  const network = value && completed(value, nics)
  const faults = network ? networkFaults(network, nics) : problems
  if (network && faults.length === 0) return network
  throw refuse(faults.map(({ path, message }) => `${formatPath([NAME, ...path])}: ${message}`))
}
