import type { Path } from '../../common/yaml-documents.ts'
import type { Config } from '../config.ts'
import type { Diagnose, Input } from '../input.ts'
import { type Checker, checker, each, quote } from './checker.ts'
import { CONFIG, type Fields, type ObjectField } from './fields.ts'
import { isHttp, parseUrl } from './url.ts'
import { checkDisks } from './validate-disks.ts'
import { checkLuks } from './validate-luks.ts'
import { checkNodes } from './validate-nodes.ts'
import { checkResource } from './validate-resource.ts'
import { checkUnits } from './validate-units.ts'

/** Keys that are never secret, unlike a URL or an option. */
const QUOTABLE_KEYS = ['path', 'name', 'device']

function checkDuplicates(value: Fields, { fields }: ObjectField, path: Path, check: Checker): void {
  let keySpaces: Map<string, Map<string, Path>> | undefined
  for (const name in fields) {
    const field = fields[name]
    if (value[name] === undefined) continue
    if (field?.type === 'object') checkDuplicates(value[name] as Fields, field, [...path, name], check)
    if (field?.type !== 'list') continue
    keySpaces ??= new Map()
    const seen = keySpaces.get(field.keySpace ?? name) ?? new Map<string, Path>()
    keySpaces.set(field.keySpace ?? name, seen)
    for (const [entry, at] of each(value[name] as Fields[], ...path, name)) {
      if (field.item.type === 'object') checkDuplicates(entry, field.item, at, check)
      const key = field.key?.(entry)
      if (key === undefined) continue
      const first = seen.get(key)
      if (first) {
        const keyName = QUOTABLE_KEYS.find((candidate) => entry[candidate] === key)
        const subject = keyName ? `the ${keyName} ${quote(key)}` : 'this entry'
        const earlier = check.locate(first)
        check.error(at, `${subject} is a duplicate of ${earlier.path} at ${earlier.position}; keep one of them`)
      } else {
        seen.set(key, at)
      }
    }
  }
}

function checkMetadata({ ignition: { config, security, proxy } }: Config, check: Checker): void {
  checkResource(config?.replace, ['ignition', 'config', 'replace'], check)
  for (const [reference, path] of each(config?.merge, 'ignition', 'config', 'merge')) {
    if (!reference.source) check[check.version === '3.0.0' ? 'warn' : 'error'](path, 'a config to merge needs a source')
    checkResource(reference, path, check)
  }
  const authorities = each(
    security?.tls?.certificateAuthorities,
    'ignition',
    'security',
    'tls',
    'certificateAuthorities',
  )
  for (const [authority, path] of authorities) {
    if (!authority.source) check.error(path, 'a certificate authority needs a source')
    checkResource(authority, path, check)
  }
  for (const name of ['httpProxy', 'httpsProxy'] as const) {
    if (proxy?.[name] === undefined) continue
    const path = ['ignition', 'proxy', name]
    const scheme = parseUrl(proxy[name])?.scheme
    if (!isHttp(scheme)) check.error(path, 'a proxy needs a valid http or https URL')
    if (scheme === 'http' && name === 'httpsProxy') check.warn(path, 'the proxy for HTTPS is reached over plain HTTP')
  }
}

function checkAccounts({ passwd }: Config, check: Checker): void {
  for (const list of ['users', 'groups'] as const) {
    for (const [{ name }, path] of each(passwd?.[list], 'passwd', list)) {
      if (!name) check.warn([...path, 'name'], 'an account without a name cannot be created')
    }
  }
}

/** Applies the rules of the config's own spec version. Messages quote no contents, URL, header or password hash. */
export function validateConfig(input: Input, diagnose: Diagnose): void {
  const { config } = input
  const check = checker(config.ignition.version, (path) => input.locate(path), diagnose)
  checkMetadata(config, check)
  checkAccounts(config, check)
  checkDisks(config, check)
  for (const [luks, path] of each(config.storage?.luks, 'storage', 'luks')) checkLuks(luks, path, check)
  checkNodes(config, check)
  checkUnits(config, check)
  checkDuplicates({ ...config }, CONFIG, [], check)
}
