import type { Path } from '../../common/yaml-documents.ts'
import type { Luks } from '../config.ts'
import { type Checker, each, quote } from './checker.ts'
import { isHttp, parseUrl } from './url.ts'
import { checkLabel } from './validate-disks.ts'
import { checkPath } from './validate-nodes.ts'
import { checkResource } from './validate-resource.ts'

type Clevis = NonNullable<Luks['clevis']>

const LABEL_BYTES = 47
const BUILT_IN_PINS = ['tpm2', 'tang', 'sss']

function isJson(text: string): boolean {
  try {
    JSON.parse(text)
    return true
  } catch {
    return false
  }
}

function hasPlainBinding({ tang, tpm2, threshold }: Clevis): boolean {
  return Boolean(tang?.length || tpm2 || threshold)
}

function checkClevis(clevis: Clevis, path: Path, check: Checker): void {
  const { pin, config, needsNetwork } = clevis.custom ?? {}
  // Spec 3.2.0 goes by whether `custom` is there at all, later ones by what it holds.
  const oldest = check.version === '3.2.0'
  if ((oldest ? clevis.custom : pin) && hasPlainBinding(clevis)) {
    check.error(path, 'a custom Clevis pin cannot be combined with tang, tpm2 or threshold')
  }
  if (pin || config || (needsNetwork && !oldest)) {
    const pinPath = [...path, 'custom', 'pin']
    if (!pin) check.error(pinPath, 'a custom Clevis binding needs a pin')
    else if (!BUILT_IN_PINS.includes(pin)) check.needs('3.6.0', pinPath, `pin ${quote(pin)}, unlike tpm2, tang or sss,`)
    if (!config) check.error([...path, 'custom', 'config'], 'a custom Clevis binding needs a config')
  }
  for (const [{ url = '', thumbprint, advertisement }, at] of each(clevis.tang, ...path, 'tang')) {
    if (!isHttp(parseUrl(url)?.scheme)) check.error([...at, 'url'], 'a Tang server needs a valid http or https URL')
    if (!thumbprint) check.error([...at, 'thumbprint'], 'a Tang server needs a thumbprint; tang-show-keys prints it')
    if (advertisement && !isJson(advertisement)) {
      check.error([...at, 'advertisement'], 'the advertisement must be JSON, as the Tang server gives it at /adv')
    }
  }
}

export function checkLuks({ name, label, device, keyFile, clevis = {}, cex }: Luks, path: Path, check: Checker): void {
  if (!name) check.warn([...path, 'name'], 'a LUKS volume without a name cannot be opened')
  if (name.includes('/')) check.error([...path, 'name'], 'the name of a LUKS volume cannot hold a slash')
  checkLabel(label, LABEL_BYTES, [...path, 'label'], check)
  checkPath(device, [...path, 'device'], check)
  checkResource(keyFile, [...path, 'keyFile'], check)
  checkClevis(clevis, [...path, 'clevis'], check)
  if (!cex?.enabled) return
  if (clevis.custom?.pin || hasPlainBinding(clevis)) check.error([...path, 'cex'], 'cex cannot be combined with clevis')
  if (keyFile?.source) check.error([...path, 'cex'], 'cex cannot be combined with a key file')
}
