// Fields that a variant forbids. They are looked for in the result, because sugar can produce them too.
import { isObject } from '../../common/json.ts'
import { type Path } from '../../common/yaml-documents.ts'
import type { Input } from '../input.ts'
import type { Context } from './context.ts'
import { nameOf } from './dialects.ts'
import type { Target } from './openshift.ts'

type Forbid = (path: Path, what: string) => void

function isSet(value: unknown): boolean {
  if (Array.isArray(value)) return value.length > 0
  return isObject(value) ? Object.values(value).some(isSet) : value !== undefined
}

function restrictFlatcar({ config }: Input, forbid: Forbid): void {
  for (const [index, { clevis }] of config.storage?.luks?.entries() ?? []) {
    if (isSet(clevis)) forbid(['storage', 'luks', index, 'clevis'], 'clevis; unlock the volume with a key_file')
  }
}

/** The values that OpenShift cannot use, whatever the output. */
function restrictOpenshiftValues({ config: { passwd, storage } }: Input, minor: number, forbid: Forbid): void {
  for (const [index, { name }] of passwd?.users?.entries() ?? []) {
    if (name !== 'core') forbid(['passwd', 'users', index, 'name'], 'users other than core')
  }
  for (const [index, { format }] of storage?.filesystems?.entries() ?? []) {
    const isRefused = format === 'btrfs' || format === 'none'
    if (isRefused) forbid(['storage', 'filesystems', index, 'format'], `the format ${format}`)
  }
  for (const [index, { contents, mode = 0 }] of storage?.files?.entries() ?? []) {
    const at = ['storage', 'files', index]
    if (minor >= 10 && mode > 0o777) forbid([...at, 'mode'], 'setuid, setgid or sticky bits')
    if (contents?.source !== undefined && !/^data:/i.test(contents.source)) {
      forbid([...at, 'contents', 'source'], 'remote contents; use inline, local or a data URL')
    }
  }
}

/** The fields that a MachineConfig may not have, and that Butane lets through with `--raw`. */
function restrictOpenshiftFields({ config }: Input, minor: number, forbid: Forbid): void {
  const { kernelArguments, passwd, storage } = config
  if (isSet(kernelArguments)) forbid(['kernelArguments'], 'this section; use openshift.kernel_arguments')
  if (isSet(passwd?.groups)) forbid(['passwd', 'groups'], 'groups')
  const allowed = ['name', 'sshAuthorizedKeys', ...(minor >= 13 ? ['passwordHash'] : [])]
  for (const [index, user] of passwd?.users?.entries() ?? []) {
    for (const [field, value] of Object.entries(user)) {
      if (allowed.includes(field) || !isSet(value)) continue
      const what = 'this field; a user has only SSH keys and, from 4.13.0, a password_hash'
      forbid(['passwd', 'users', index, field], what)
    }
  }
  for (const list of ['directories', 'links'] as const) {
    storage?.[list]?.forEach(({ path }, index) => forbid(['storage', list, index], `${list}, such as ${path}`))
  }
  for (const [index, { append, contents }] of storage?.files?.entries() ?? []) {
    const at = ['storage', 'files', index]
    if (isSet(append)) forbid([...at, 'append'], 'appending to a file')
    if (minor < 10 && contents?.compression) forbid([...at, 'contents', 'compression'], 'compression before 4.10.0')
    if (isSet(contents?.httpHeaders)) forbid([...at, 'contents', 'httpHeaders'], 'HTTP headers')
  }
}

export function checkRestrictions(input: Input, target: Target, { dialect, diagnose }: Context): void {
  const forbid: Forbid = (path, what) => {
    diagnose({ ...input.locate(path), severity: 'error', message: `${nameOf(dialect)} does not allow ${what}` })
  }
  if (dialect.variant === 'flatcar') restrictFlatcar(input, forbid)
  if (dialect.variant !== 'openshift') return
  restrictOpenshiftValues(input, dialect.openshift, forbid)
  if (target !== 'raw') restrictOpenshiftFields(input, dialect.openshift, forbid)
}
