import { stringify } from 'yaml'
import type { Resource } from '../../api/resource.ts'

// Also quotes what a YAML 1.1 reader, such as kubectl, would take for a number or a boolean.
const YAML_STYLE = { compat: 'yaml-1.1', lineWidth: 0 }

/** YAML documents that `apply` takes back. */
export function formatManifests(resources: Resource[]): string {
  return resources.map((one) => stringify({ ...one, effectiveSpec: undefined }, YAML_STYLE)).join('---\n')
}
