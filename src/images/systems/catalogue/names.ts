import { InputError } from '../../../common/errors.ts'
import { debian } from './debian.ts'
import { almalinux, rocky } from './enterprise.ts'
import type { Family } from './entry.ts'
import { fcos } from './fcos.ts'
import { flatcar } from './flatcar.ts'
import { ubuntu } from './ubuntu.ts'

const SYSTEMS = new Map(
  Object.entries({ debian, ubuntu, rocky, almalinux, flatcar, fcos }).flatMap(([familyName, family]) =>
    Object.entries(family.releases).map(([alias, release]) => [
      `${familyName}:${alias}`,
      { familyName, family, release },
    ]),
  ),
)

/** Fails with `unknown-system`. Asks no mirror. */
export function parseName(text: string): { familyName: string; family: Family; release: string; version?: string } {
  const [name = '', ...rest] = text.split('@')
  const version = rest.length > 0 ? rest.join('@') : undefined
  const system = SYSTEMS.get(name)
  if (!system) {
    throw new InputError('unknown-system', `the catalogue has no system ${JSON.stringify(name)}`, {
      hint: `it has ${[...SYSTEMS.keys()].join(', ')}; give any other as a URL or a file`,
    })
  }
  if (version !== undefined && !system.family.versionPattern.test(version)) {
    throw new InputError('unknown-system', `${JSON.stringify(version)} is not a version of ${name}`, {
      hint: `write one like ${name}@${system.family.exampleVersion}, or ${name} for the newest`,
    })
  }
  return { ...system, version }
}
