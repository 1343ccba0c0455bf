import type { Provisioner } from '../api/install-status.ts'
import { diskImageOf, networkOf, specOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { InputError } from '../common/errors.ts'
import type { Source } from '../ignition/input.ts'
import { renderSources } from '../ignition/render.ts'
import { serializeConfig } from '../ignition/spec/serialize.ts'
import { type SystemKind, systemKindOf } from '../images/systems/families.ts'
import { showSystemReference } from '../images/systems/reference.ts'
import type { Store } from '../store/store.ts'
import { type Additions, NO_ADDITIONS } from './additions.ts'
import { cloudInitSeed } from './cloud-init.ts'
import { hostSettingsOf } from './host-settings.ts'
import { ignitionInputs, withFirstBootReport } from './ignition.ts'
import { provisionerOf, readMachineConfigs } from './machine-configs.ts'
import { bootVlanOf, requireRenderable } from './network/support.ts'
import { readUserData, requireAlikeUsers } from './user-data.ts'

export interface FirstBootOptions {
  provisioner: Provisioner
  system: SystemKind
  /** New for each install, or cloud-init would take the boot for a later one. */
  instanceId: string
  reportUrl: string
  /** What makes it a node; see node/index.ts. */
  additions?: Additions
  externalConfigs?: Source[]
}

function checkSuited(machine: Machine, configs: Source[], provisioner: Provisioner, system: SystemKind): void {
  const [{ metadata }, spec] = [machine, specOf(machine)]
  const image = diskImageOf(machine) ?? 'its image'
  if (system.method !== 'image' && provisioner === 'cloud-init') {
    const hint = `run \`metalman machine update ${metadata.name} --unset provisioner\``
    throw new InputError('wrong-provisioner', `${image} has Ignition, not cloud-init`, { hint })
  }
  const written = provisionerOf(configs)
  if (written === undefined || written === provisioner) return
  const reason = spec.os?.provisioner ? `its provisioner is ${provisioner}` : `${image} is set up by ${provisioner}`
  const hint = {
    'cloud-init': 'give --config a #cloud-config file or a script instead',
    ignition: 'give --config a Butane, MachineConfig or Ignition file instead',
    none: 'unset either config or provisioner',
  }[provisioner]
  const message = `config ${configs[0]?.name} of machine "${metadata.name}" is written for ${written}, but ${reason}`
  throw new InputError('wrong-provisioner', message, { hint })
}

/** As far as the system's name tells. What an image really holds is checked before its disk is written. */
function checkNetwork(machine: Machine, provisioner: Provisioner, { method }: SystemKind): void {
  const image = showSystemReference(diskImageOf(machine) ?? 'its image')
  if (provisioner === 'none' && networkOf(machine)) {
    throw new InputError('invalid-network', 'it has a network, but no provisioner to set that up', {
      hint: 'unset one of the two',
    })
  }
  if (method !== 'image' && bootVlanOf(machine) !== undefined) {
    throw new InputError('invalid-network', `the live system of ${image} cannot netboot on a tagged VLAN`, {
      hint: 'give it a boot address in the untagged one',
    })
  }
  if (method === 'fcos') requireRenderable(machine, 'keyfiles', image)
  if (systemKindOf(machine).lacksNetplan) requireRenderable(machine, 'translated-for-nm', image)
}

function ignitionConfig(machine: Machine, configs: Source[], additions?: Additions): string {
  const { config } = renderSources(ignitionInputs(machine, configs, additions))
  if (config.ignition.config?.replace?.source) {
    const message = `a config of machine "${machine.metadata.name}" has ignition.config.replace`
    const hint = "it would discard the machine's network, keys and report; use ignition.config.merge"
    throw new InputError('invalid-config', message, { hint })
  }
  return serializeConfig(config, { pretty: false })
}

/** What will configure the machine. Throws an InputError if its configs are faulty, or are not written for that. */
export async function chooseProvisioner(
  store: Store,
  machine: Machine,
  system: SystemKind,
  externalConfigs: Source[] = [],
): Promise<Provisioner> {
  const configs = [...externalConfigs, ...(await readMachineConfigs(store, machine))]
  const provisioner = specOf(machine).os?.provisioner ?? system.provisioner ?? provisionerOf(configs) ?? 'cloud-init'
  checkSuited(machine, configs, provisioner, system)
  checkNetwork(machine, provisioner, system)
  // A fault must show now, while the disk still holds the old system.
  if (provisioner === 'ignition') ignitionConfig(machine, configs)
  else requireAlikeUsers(configs.flatMap(readUserData))
  return provisioner
}

/** What the installer places for the first boot, by file name. The files hold secrets. */
export async function firstBootFiles(
  store: Store,
  machine: Machine,
  options: FirstBootOptions,
): Promise<Record<string, string>> {
  const { provisioner, system, reportUrl, additions = NO_ADDITIONS, externalConfigs = [] } = options
  if (provisioner === 'none') return {}
  const configs = [...externalConfigs, ...(await readMachineConfigs(store, machine))]
  checkSuited(machine, configs, provisioner, system)
  if (provisioner === 'cloud-init') return cloudInitSeed(hostSettingsOf(machine), configs, options)
  return { 'config.ign': ignitionConfig(machine, configs, withFirstBootReport(additions, reportUrl)) }
}
