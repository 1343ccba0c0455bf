// Every field of Ignition's specs. Reading, validating, merging, lowering and writing all walk this one table.
import { SPEC_VERSIONS, type SpecVersion } from '../config.ts'

interface Versioned {
  /** The first spec with this field; absent when it is as old as what encloses it. */
  since?: SpecVersion
}

export interface ScalarField extends Versioned {
  type: 'string' | 'integer' | 'boolean'
  /** Ignition cannot tell this field's absence from `''`, so readers fill that in and validation judges it. */
  required?: true
  /** Zero means unset, and is not written out. */
  omitZero?: true
}

export interface ObjectField extends Versioned {
  type: 'object'
  /** In the order in which they are written out. */
  fields: Readonly<Record<string, Field>>
}

export interface ListField extends Versioned {
  type: 'list'
  item: ScalarField | ObjectField
  /** Entries with one key are merged, and may not repeat within a config. Lists without a key are concatenated. */
  key?: (entry: unknown) => string
  /** Sibling lists with the same key space: a later entry in one removes an earlier entry from the others. */
  keySpace?: string
}

export type Field = ScalarField | ObjectField | ListField
export type Fields = Record<string, unknown>

/** Setuid, setgid and sticky, which Ignition applies from spec 3.6.0 on. */
export const SPECIAL_MODE_BITS = 0o7000

export function isAtLeast(version: SpecVersion, minimum: SpecVersion = '3.0.0'): boolean {
  return SPEC_VERSIONS.indexOf(version) >= SPEC_VERSIONS.indexOf(minimum)
}

const string: ScalarField = { type: 'string' }
const required: ScalarField = { type: 'string', required: true }
const integer: ScalarField = { type: 'integer' }
const boolean: ScalarField = { type: 'boolean' }
const stringSet: ListField = { type: 'list', item: string, key: String }
const strings: ListField = { type: 'list', item: string }

function object(fields: Record<string, Field>): ObjectField {
  return { type: 'object', fields }
}

function since<Kind extends Field>(version: SpecVersion, field: Kind): Kind {
  return { ...field, since: version }
}

function keyedBy(name: string, item: ObjectField): ListField {
  return { type: 'list', item, key: (entry) => (entry as Record<string, string | undefined>)[name] ?? '' }
}

function partitionKey(entry: unknown): string {
  const { number, label } = entry as { number?: number; label?: string }
  if (number) return `number ${number}`
  return label === undefined ? '' : `label ${label}`
}

export const HTTP_HEADERS = since('3.1.0', keyedBy('name', object({ name: required, value: string })))

/** A file's `contents` and `append`, and a LUKS key file. */
export const RESOURCE = object({
  source: string,
  compression: string,
  httpHeaders: HTTP_HEADERS,
  verification: object({ hash: string }),
})

/** Another config or a certificate authority: a resource that learnt compression one version later. */
export const REFERENCE = object({ ...RESOURCE.fields, compression: since('3.1.0', string) })

const owner = object({ id: integer, name: string })

function nodes(fields: Record<string, Field>): ListField {
  const node = object({ path: required, overwrite: boolean, user: owner, group: owner, ...fields })
  return { ...keyedBy('path', node), keySpace: 'node' }
}

const partition = object({
  number: { ...integer, omitZero: true },
  label: string,
  guid: string,
  typeGuid: string,
  startMiB: integer,
  sizeMiB: integer,
  resize: since('3.2.0', boolean),
  shouldExist: boolean,
  wipePartitionEntry: boolean,
})

const disk = object({
  device: required,
  wipeTable: boolean,
  partitions: { type: 'list', item: partition, key: partitionKey },
})

const raid = object({ name: required, level: string, devices: stringSet, spares: integer, options: strings })

const luks = object({
  name: required,
  device: string,
  label: string,
  uuid: string,
  keyFile: RESOURCE,
  options: strings,
  openOptions: since('3.4.0', stringSet),
  discard: since('3.4.0', boolean),
  wipeVolume: boolean,
  clevis: object({
    tang: keyedBy('url', object({ url: string, thumbprint: string, advertisement: since('3.4.0', string) })),
    tpm2: boolean,
    threshold: integer,
    custom: object({ pin: string, config: string, needsNetwork: boolean }),
  }),
  cex: since('3.5.0', object({ enabled: boolean })),
})

const filesystem = object({
  device: required,
  format: string,
  path: string,
  label: string,
  uuid: string,
  options: strings,
  mountOptions: since('3.1.0', strings),
  wipeFilesystem: boolean,
})

const unit = object({
  name: required,
  enabled: boolean,
  mask: boolean,
  contents: string,
  dropins: keyedBy('name', object({ name: required, contents: string })),
})

const user = object({
  name: required,
  passwordHash: string,
  sshAuthorizedKeys: stringSet,
  uid: integer,
  gecos: string,
  homeDir: string,
  noCreateHome: boolean,
  primaryGroup: string,
  groups: stringSet,
  noUserGroup: boolean,
  noLogInit: boolean,
  shell: string,
  system: boolean,
  shouldExist: since('3.2.0', boolean),
})

const group = object({
  name: required,
  gid: integer,
  passwordHash: string,
  system: boolean,
  shouldExist: since('3.2.0', boolean),
})

const kernelArguments: ListField = { ...stringSet, keySpace: 'argument' }

export const CONFIG = object({
  ignition: object({
    version: string,
    config: object({ merge: keyedBy('source', REFERENCE), replace: REFERENCE }),
    proxy: since('3.1.0', object({ httpProxy: string, httpsProxy: string, noProxy: stringSet })),
    security: object({ tls: object({ certificateAuthorities: keyedBy('source', REFERENCE) }) }),
    timeouts: object({ httpResponseHeaders: integer, httpTotal: integer }),
  }),
  kernelArguments: since('3.3.0', object({ shouldExist: kernelArguments, shouldNotExist: kernelArguments })),
  passwd: object({ users: keyedBy('name', user), groups: keyedBy('name', group) }),
  storage: object({
    disks: keyedBy('device', disk),
    raid: keyedBy('name', raid),
    luks: since('3.2.0', keyedBy('name', luks)),
    filesystems: keyedBy('device', filesystem),
    directories: nodes({ mode: integer }),
    files: nodes({ mode: integer, contents: RESOURCE, append: { type: 'list', item: RESOURCE } }),
    links: nodes({ target: string, hard: boolean }),
  }),
  systemd: object({ units: keyedBy('name', unit) }),
})
