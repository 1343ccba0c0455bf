// Butane's fields: Ignition's, under snake_case names, and the sugar. Code uses the camelCase names throughout.
import type * as Ignition from '../config.ts'
import { CONFIG, type Field, isAtLeast, REFERENCE, RESOURCE } from '../spec/fields.ts'
import type { Dialect } from './dialects.ts'

type Replacing<Base, Changes> = Omit<Base, keyof Changes> & Changes

export interface Resource extends Ignition.Resource {
  inline?: Buffer
  local?: string
}

export interface UnitText {
  name: string
  contents?: string
  contentsLocal?: string
}

export interface Tree extends Pick<Ignition.Node, 'user' | 'group'> {
  local: string
  path?: string
  fileMode?: number
  dirMode?: number
}

export type Filesystem = Ignition.Filesystem & { withMountUnit?: boolean }
export type User = Ignition.User & { sshAuthorizedKeysLocal?: string[] }
export type Clevis = NonNullable<Ignition.Luks['clevis']>

export interface BootDevice {
  layout?: string
  luks?: Omit<Clevis, 'custom'> & Pick<Ignition.Luks, 'cex' | 'device' | 'discard'>
  mirror?: { devices?: string[] }
}

/** The sections that Ignition has no counterpart for. */
export interface Extras {
  bootDevice?: BootDevice
  grub?: { users?: { name: string; passwordHash: string }[] }
  metadata?: { name?: string; labels?: Record<string, string> }
  openshift?: { kernelArguments?: string[]; extensions?: string[]; fips?: boolean; kernelType?: string }
}

export interface ButaneConfig extends Extras, Omit<Ignition.Config, 'ignition'> {
  variant?: string
  version?: string
  ignition?: Omit<Ignition.Config['ignition'], 'version'>
  passwd?: { users?: User[]; groups?: Ignition.Group[] }
  storage?: Replacing<NonNullable<Ignition.Config['storage']>, { filesystems?: Filesystem[]; trees?: Tree[] }>
}

export type Shape = {
  /** Which dialects have the field, given that they have what encloses it. */
  existsIn?: (dialect: Dialect) => boolean
} & (
  | { type: 'string' | 'integer' | 'boolean' | 'bytes' | 'labels'; required?: true }
  | { type: 'list'; item: Shape }
  /** By the key that users write. */
  | { type: 'object'; fields: Map<string, { name: string; shape: Shape }> }
)

export function snakeCase(name: string): string {
  return name.replace('MiB', 'Mib').replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`)
}

function object(shapes: Record<string, Shape>): Shape {
  const fields = new Map(Object.entries(shapes).map(([name, shape]) => [snakeCase(name), { name, shape }]))
  return { type: 'object', fields }
}

function list(item: Shape): Shape {
  return { type: 'list', item }
}

function sinceSpec(spec: Ignition.SpecVersion, shape: Shape): Shape {
  return { ...shape, existsIn: (dialect) => isAtLeast(dialect.spec, spec) }
}

function sinceFcos(minor: number, shape: Shape): Shape {
  return { ...shape, existsIn: (dialect) => dialect.fcos >= minor }
}

function openshiftOnly(shape: Shape): Shape {
  return { ...shape, existsIn: (dialect) => dialect.variant === 'openshift' }
}

const string: Shape = { type: 'string' }
const required: Shape = { type: 'string', required: true }
const integer: Shape = { type: 'integer' }
const boolean: Shape = { type: 'boolean' }
const inline: Shape = { type: 'bytes' }
const local = sinceSpec('3.1.0', string)
const contentsLocal = sinceSpec('3.4.0', string)
const owner = sinceSpec('3.6.0', object({ id: integer, name: string }))
const treeMode = sinceSpec('3.6.0', integer)
const tree = object({ local: required, path: string, user: owner, group: owner, fileMode: treeMode, dirMode: treeMode })
const tang = object({ url: string, thumbprint: string, advertisement: sinceSpec('3.4.0', string) })

const bootDevice = object({
  layout: string,
  luks: object({
    tang: list(tang),
    tpm2: boolean,
    threshold: integer,
    discard: sinceFcos(5, boolean),
    device: sinceFcos(6, string),
    cex: sinceFcos(6, object({ enabled: boolean })),
  }),
  mirror: object({ devices: list(string) }),
})

/** By the place in Ignition's config that gains them. */
const SUGAR: Record<string, Record<string, Shape>> = {
  $: {
    variant: string,
    version: string,
    bootDevice: sinceFcos(3, bootDevice),
    grub: sinceFcos(5, object({ users: list(object({ name: required, passwordHash: required })) })),
    metadata: openshiftOnly(object({ name: string, labels: { type: 'labels' } })),
    openshift: openshiftOnly(
      object({ kernelArguments: list(string), extensions: list(string), fips: boolean, kernelType: string }),
    ),
  },
  '$.passwd.users': { sshAuthorizedKeysLocal: sinceSpec('3.4.0', list(string)) },
  '$.storage': { trees: sinceSpec('3.1.0', list(tree)) },
  '$.storage.filesystems': { withMountUnit: sinceSpec('3.1.0', boolean) },
  '$.systemd.units': { contentsLocal },
  '$.systemd.units.dropins': { contentsLocal },
}

function sugarFor(field: Field, place: string): Record<string, Shape> | undefined {
  if (field === RESOURCE) return { inline, local }
  return field === REFERENCE ? { inline: sinceSpec('3.1.0', inline), local } : SUGAR[place]
}

function withSugar(field: Field, place: string): Shape {
  if (field.type === 'list') return list(fromIgnition(field.item, place))
  if (field.type !== 'object') return field
  const own = Object.entries(field.fields)
    .filter(([name]) => `${place}.${name}` !== '$.ignition.version')
    .map(([name, child]): [string, Shape] => [name, fromIgnition(child, `${place}.${name}`)])
  return object({ ...Object.fromEntries(own), ...sugarFor(field, place) })
}

function fromIgnition(field: Field, place: string): Shape {
  const shape = withSugar(field, place)
  return field.since ? sinceSpec(field.since, shape) : shape
}

export const BUTANE = fromIgnition(CONFIG, '$')
