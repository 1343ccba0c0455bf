// The union of Ignition's specs 2.0.0 to 2.4.0. What spec 3 kept unchanged comes from its table.
import type * as Spec3 from '../config.ts'
import { CONFIG, type Field, type ObjectField, REFERENCE, RESOURCE } from '../spec/fields.ts'

export const SPEC_2_VERSIONS = ['2.0.0', '2.1.0', '2.2.0', '2.3.0', '2.4.0']

export type Node<Kind> = Kind & { filesystem?: string }
export type File = Node<Omit<Spec3.File, 'append'>> & { append?: boolean }
export type Partition = Spec3.Partition & { size?: number; start?: number }
export type User = Spec3.User & { create?: Partial<Spec3.User> }
export type Unit = Spec3.Unit & { enable?: boolean }

export interface Filesystem {
  name?: string
  mount?: Spec3.Filesystem & { create?: { force?: boolean; options?: string[] } }
}

export interface Config {
  ignition: Omit<Spec3.Config['ignition'], 'config' | 'version'> & {
    config?: { append?: Spec3.Resource[]; replace?: Spec3.Resource }
  }
  networkd?: { units?: unknown[] }
  passwd?: { users?: User[]; groups?: Spec3.Group[] }
  storage?: {
    directories?: Node<Spec3.Directory>[]
    disks?: (Spec3.Disk & { partitions?: Partition[] })[]
    files?: File[]
    filesystems?: Filesystem[]
    links?: Node<Spec3.Link>[]
    raid?: Spec3.Raid[]
  }
  systemd?: { units?: Unit[] }
}

const string: Field = { type: 'string' }
const integer: Field = { type: 'integer' }
const boolean: Field = { type: 'boolean' }

function object(fields: Record<string, Field>): ObjectField {
  return { type: 'object', fields }
}

function listOf(fields: Record<string, Field>): Field {
  return { type: 'list', item: object(fields) }
}

/** The fields of spec 3 at a path of names, which steps through lists. */
function kept(...names: string[]): ObjectField['fields'] {
  let { fields } = CONFIG
  for (const name of names) {
    const field = fields[name]
    fields = ((field?.type === 'list' ? field.item : field) as ObjectField).fields
  }
  // Spec 3.1.0 is where 2.4.0 leads; what came later never was in spec 2.
  return Object.fromEntries(Object.entries(fields).filter(([, { since = '3.1.0' }]) => since === '3.1.0'))
}

const { name: _name, passwordHash: _hash, sshAuthorizedKeys: _keys, ...userCreation } = kept('passwd', 'users')
const { path: _path, mountOptions: _options, ...mount } = kept('storage', 'filesystems')
const filesystemCreation = object({ force: boolean, options: { type: 'list', item: string } })

export const SPEC_2 = object({
  ignition: object({ ...kept('ignition'), config: object({ append: listOf(REFERENCE.fields), replace: REFERENCE }) }),
  networkd: object({ units: listOf(kept('systemd', 'units')) }),
  passwd: object({
    users: listOf({ ...kept('passwd', 'users'), create: object(userCreation) }),
    groups: listOf(kept('passwd', 'groups')),
  }),
  storage: object({
    ...kept('storage'),
    disks: listOf({
      ...kept('storage', 'disks'),
      partitions: listOf({ ...kept('storage', 'disks', 'partitions'), size: integer, start: integer }),
    }),
    filesystems: listOf({ name: string, path: string, mount: object({ ...mount, create: filesystemCreation }) }),
    directories: listOf({ ...kept('storage', 'directories'), filesystem: string }),
    files: listOf({ ...kept('storage', 'files'), filesystem: string, contents: RESOURCE, append: boolean }),
    links: listOf({ ...kept('storage', 'links'), filesystem: string }),
  }),
  systemd: object({ units: listOf({ ...kept('systemd', 'units'), enable: boolean }) }),
})
