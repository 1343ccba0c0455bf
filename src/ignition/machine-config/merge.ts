import type { Diagnose, Input } from '../input.ts'
import { byteOrder } from '../sources.ts'
import { quote } from '../spec/checker.ts'
import { mergeInputs } from '../spec/merge.ts'
import type { MachineConfig } from './read.ts'

/** Custom pools build on `worker`, so their configs come later and win. */
function operatorOrder(first: MachineConfig, second: MachineConfig): number {
  return Number(second.role === 'worker') - Number(first.role === 'worker') || byteOrder(first.name, second.name)
}

function warnOfDoubtfulSet(set: MachineConfig[], diagnose: Diagnose): void {
  const byName = new Map<string, MachineConfig>()
  for (const member of set) {
    const earlier = byName.get(member.name)
    if (earlier && member.name !== '') {
      const message = `${quote(member.name)} is also the name at ${earlier.place.position}; both are merged, this last`
      diagnose({ ...member.place, severity: 'warning', message })
    }
    byName.set(member.name, member)
  }
  const master = set.find(({ role }) => role === 'master')
  if (master && set.some(({ role }) => role === 'worker')) {
    const message = "MachineConfigs of the roles master and worker are merged together; pass only one pool's"
    diagnose({ ...master.place, severity: 'warning', message })
  }
}

/** One config from all MachineConfigs, in the order and with the default of OpenShift's machine-config-operator. */
export function mergeMachineConfigs(machineConfigs: MachineConfig[], diagnose: Diagnose): Input {
  const set = machineConfigs.toSorted(operatorOrder)
  warnOfDoubtfulSet(set, diagnose)
  const { merged } = mergeInputs(set.flatMap(({ inputs }) => inputs))
  for (const file of merged.config.storage?.files ?? []) {
    // Ignition refuses `overwrite` on a file without contents.
    if (file.contents?.source !== undefined) file.overwrite ??= true
  }
  return merged
}
