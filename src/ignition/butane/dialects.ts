import type { SpecVersion } from '../config.ts'

/** One version of one Butane variant. */
export interface Dialect {
  variant: 'fcos' | 'flatcar' | 'openshift'
  version: string
  spec: SpecVersion
  /** The minor version of fcos whose sugar and checks apply; openshift builds on fcos, flatcar does not. */
  fcos: number
  /** The minor version of openshift. */
  openshift: number
}

/** Below every minor version, so that `dialect.fcos >= 3` is false for a variant that is not built on fcos. */
const NONE = -1
const FCOS_SPECS = ['3.0.0', '3.1.0', '3.2.0', '3.2.0', '3.3.0', '3.4.0', '3.5.0', '3.6.0'] as const
const FLATCAR_SPECS = ['3.3.0', '3.4.0'] as const
const OPENSHIFT_RANGES = [
  { first: 8, last: 13, fcos: 3 },
  { first: 14, last: 18, fcos: 5 },
  { first: 19, last: 22, fcos: 6 },
] as const

/** Oldest first within each variant. */
export const DIALECTS: readonly Dialect[] = [
  ...FCOS_SPECS.map((spec, fcos): Dialect => ({
    variant: 'fcos',
    version: `1.${fcos}.0`,
    spec,
    fcos,
    openshift: NONE,
  })),
  ...FLATCAR_SPECS.map((spec, minor): Dialect => {
    return { variant: 'flatcar', version: `1.${minor}.0`, spec, fcos: NONE, openshift: NONE }
  }),
  ...OPENSHIFT_RANGES.flatMap(({ first, last, fcos }) =>
    Array.from({ length: last - first + 1 }, (_, offset): Dialect => {
      const openshift = first + offset
      return { variant: 'openshift', version: `4.${openshift}.0`, spec: FCOS_SPECS[fcos], fcos, openshift }
    }),
  ),
]

export function nameOf({ variant, version }: Dialect): string {
  return `${variant} ${version}`
}

const REFUSED_VARIANTS = new Map([
  ['r4e', 'r4e is not supported; its fields all exist in fcos, so write "variant: fcos" and "version: 1.5.0"'],
  ['fiot', 'fiot is not supported; its fields all exist in fcos, so write "variant: fcos" and "version: 1.5.0"'],
  ['rhcos', 'rhcos was replaced by openshift; write "variant: openshift" and a version such as 4.8.0'],
])

export function findDialect(variant: unknown, version: unknown): Dialect | { field: string; problem: string } {
  const family = DIALECTS.filter((dialect) => dialect.variant === variant)
  const [oldest, newest] = [family[0], family.at(-1)]
  if (!oldest || !newest) {
    const fault = typeof variant === 'string' && variant ? `unknown variant ${JSON.stringify(variant)}` : 'is required'
    const problem = REFUSED_VARIANTS.get(String(variant)) ?? `${fault}; write fcos, flatcar or openshift`
    return { field: 'variant', problem }
  }
  const dialect = family.find((candidate) => candidate.version === version)
  if (dialect) return dialect

  const choices = `the stable versions of ${newest.variant} are ${oldest.version} to ${newest.version}`
  if (typeof version !== 'string' || !version) return { field: 'version', problem: `is required; ${choices}` }
  const meant = family.find((candidate) => [version, `${version}.0`].some((it) => it.includes(candidate.version)))
  const fault = version.endsWith('-experimental')
    ? 'experimental versions change without notice and are not supported'
    : `unknown version ${JSON.stringify(version)}`
  return { field: 'version', problem: `${fault}; ${meant ? `did you mean "${meant.version}"?` : choices}` }
}
