// The `metadata` and `openshift` sections, which Butane would turn into the outside of a MachineConfig.
import type { Input } from '../input.ts'
import { isAtLeast } from '../spec/fields.ts'
import type { Context } from './context.ts'
import type { Extras } from './schema.ts'

const ROLE_LABEL = 'machineconfiguration.openshift.io/role'
const CEX_ARGUMENT = 'rd.luks.key=/etc/luks/cex.key'
/** FIPS 140-2 does not allow cryptsetup's default, XTS. */
const FIPS_CIPHER = ['--cipher', 'aes-cbc-essiv:sha256']
const LAST_WITH_FIPS_CIPHER = 19

function check({ metadata, openshift = {} }: Extras, { config }: Input, context: Context): void {
  if (!metadata?.name) context.error(['metadata', 'name'], 'is required')
  if (!metadata?.labels?.[ROLE_LABEL]) context.error(['metadata', 'labels'], `needs the label ${ROLE_LABEL}`)

  const { kernelType, kernelArguments, fips, extensions } = openshift
  const rootUsesCex = config.storage?.luks?.some(({ name, cex }) => name === 'root' && cex?.enabled)
  if (rootUsesCex && !kernelArguments?.includes(CEX_ARGUMENT)) {
    context.error(['openshift', 'kernelArguments'], `must include ${CEX_ARGUMENT} when root is unlocked by cex`)
  }
  if (kernelType && !['default', 'realtime'].includes(kernelType)) {
    context.error(['openshift', 'kernelType'], 'must be default or realtime')
  }
  const asked = { fips, extensions: extensions?.length, kernelType: kernelType === 'realtime' }
  for (const [field, isAsked] of Object.entries(asked)) {
    if (isAsked)
      context.warn(['openshift', field], "not applied: only OpenShift's own services act on it, not Ignition")
  }
}

/** Checks both sections, and adds to `input` what Ignition can do of them. */
export function applyOpenshift(extras: Extras, input: Input, context: Context): Input {
  check(extras, input, context)
  const { config } = input
  const { fips, kernelArguments = [] } = extras.openshift ?? {}
  if (fips && context.dialect.openshift <= LAST_WITH_FIPS_CIPHER) {
    for (const luks of config.storage?.luks ?? []) {
      if (luks.options?.some((option) => /^(?:-c$|--cipher(?:=|$))/.test(option))) continue
      luks.options = [...(luks.options ?? []), ...FIPS_CIPHER]
    }
  }
  if (kernelArguments.length === 0) return input

  const shouldExist = [...new Set(kernelArguments)]
  config.kernelArguments = { shouldExist }
  if (!isAtLeast(config.ignition.version, '3.3.0')) config.ignition.version = '3.3.0'
  return {
    ...input,
    locate: (path) => (path[0] === 'kernelArguments' ? context.place(['openshift', path[0]]) : input.locate(path)),
  }
}
