import { isObject } from '../../common/json.ts'
import { type YamlDocument } from '../../common/yaml-documents.ts'
import type { Diagnose } from '../input.ts'
import { mergeInputs } from '../spec/merge.ts'
import { bootDevice } from './boot-device.ts'
import { Context, writtenAt } from './context.ts'
import { findDialect } from './dialects.ts'
import { expand } from './expand.ts'
import { grubUsers } from './grub.ts'
import { LocalFiles } from './local-files.ts'
import { mountUnits } from './mount-units.ts'
import { applyOpenshift, type Target, type Translation } from './openshift.ts'
import { readButane } from './read.ts'
import { checkRestrictions } from './restrictions.ts'
import { warnOfDecimalModes, warnOfPartitions } from './warnings.ts'

/**
 * Translates one Butane document, and leaves Ignition's own rules to the caller. Unless the variant or version is
 * unknown there is a result even after errors, so that validating it can report the rest; it is of no other use.
 */
export function translateButane(
  document: YamlDocument,
  source: { name: string; filesDir?: string },
  diagnose: Diagnose,
  target: Target = 'machine',
): Translation | undefined {
  const { variant, version } = isObject(document.value) ? document.value : {}
  const dialect = findDialect(variant, version)
  if ('problem' in dialect) {
    diagnose({ ...writtenAt(document, [dialect.field]), severity: 'error', message: dialect.problem })
    return undefined
  }
  const context = new Context(source.name, dialect, document, diagnose)
  const butane = readButane(context)
  warnOfDecimalModes(butane, context)

  const generated = [
    mountUnits(butane, context),
    butane.bootDevice && bootDevice(butane.bootDevice, context),
    grubUsers(butane, context),
  ]
  const own = expand(butane, new LocalFiles(context, source.filesDir), context)
  let input = context.input(own, (path) => context.originOf(path))
  // Generated entries are the parent in each merge, so that the user's own override them field by field.
  for (const parent of generated) if (parent) input = { ...mergeInputs([parent, input]).merged, name: source.name }

  warnOfPartitions(input, context)
  checkRestrictions(input, target, context)
  return dialect.variant === 'openshift' ? applyOpenshift(butane, input, target, context) : input
}
