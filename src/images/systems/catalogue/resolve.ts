import type { Architecture } from '../../../api/machine-schema.ts'
import { InputError } from '../../../common/errors.ts'
import { HttpClient } from '../../../net/http/client.ts'
import type { PrepareOptions } from '../contracts.ts'
import { debian } from './debian.ts'
import type { CatalogueEntry, Family } from './entry.ts'
import { fcos } from './fcos.ts'
import { flatcar } from './flatcar.ts'
import { ubuntu } from './ubuntu.ts'
import { Upstream } from './upstream.ts'

const SYSTEMS = new Map(
  Object.entries({ debian, ubuntu, flatcar, fcos }).flatMap(([familyName, family]) =>
    Object.entries(family.releases).map(([alias, release]) => [
      `${familyName}:${alias}`,
      { familyName, family, release },
    ]),
  ),
)

function parseName(text: string): { familyName: string; family: Family; release: string; version?: string } {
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

/** Finds one build of `NAME` or `NAME@VERSION`. Whatever moves upstream is read once; no URL in the result moves. */
export async function resolveCatalogue(
  name: string,
  architecture: Architecture,
  options: PrepareOptions,
): Promise<CatalogueEntry> {
  const { familyName, family, release, version } = parseName(name)
  const mirror = options.mirrors?.[familyName]?.replace(/\/+$/, '')
  options.onProgress(`looking up ${name}`)
  await using client = new HttpClient({ signal: options.signal })
  const upstream = new Upstream(client, {
    subject: `${name} for ${architecture}`,
    versionPattern: family.versionPattern,
    hint: mirror
      ? `check that the mirror of ${familyName} has this build, laid out as docs/catalogue.md says`
      : `check the version and the architecture, or name a mirror with --image-mirror ${familyName}=URL`,
  })
  return await family.resolve({ release, version, architecture, mirror }, upstream)
}
