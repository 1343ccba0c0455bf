import { readFileSync } from 'node:fs'
import { isIPv4, isIPv6 } from 'node:net'
import { clusterNameOf } from '../api/cluster.ts'
import { diskImageOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { requireCluster } from '../cluster/access.ts'
import { packagePath } from '../common/package-files.ts'
import { renderPackageTemplate } from '../go-template/package-templates.ts'
import type { Config, File } from '../ignition/config.ts'
import type { Input, Source } from '../ignition/input.ts'
import { dataUrl } from '../ignition/spec/data-url.ts'
import type { Store } from '../store/store.ts'
import { type Additions, NO_ADDITIONS } from './additions.ts'
import { type HostSettings, hostSettingsOf, type NicSettings } from './host-settings.ts'
import { provisionerOf, readMachineConfigs } from './machine-configs.ts'
import { nodeConfiguration } from './node/index.ts'
import { planJoin } from './node/plan.ts'

/** Told by name, since the catalogue itself would have to ask the network. */
const CLOUD_INIT_SYSTEM = /^(?:debian|ubuntu):/
const REPORT_SCRIPT = 'report-first-boot.sh'
const REPORT_UNIT = 'metalman-first-boot.service'

function file(path: string, mode: number, contents: string | Uint8Array): File {
  return { path, mode, overwrite: true, contents: { source: dataUrl(contents) } }
}

/** Flatcar and Debian read networkd's file, Fedora CoreOS NetworkManager's; each ignores the other. */
function networkFiles(nic: NicSettings): File[] {
  const data = { ...nic, dns4: nic.dns.filter(isIPv4), dns6: nic.dns.filter(isIPv6) }
  const networkd = renderPackageTemplate('network/networkd.network.tmpl', data)
  const networkManager = renderPackageTemplate('network/network-manager.nmconnection.tmpl', data)
  return [
    file(`/etc/systemd/network/50-${nic.id}.network`, 0o644, networkd),
    file(`/etc/NetworkManager/system-connections/${nic.id}.nmconnection`, 0o600, networkManager),
  ]
}

function hostConfig({ hostname, nics, sshAuthorizedKeys }: HostSettings, { files, units }: Additions): Config {
  const added = files.map(({ path, mode, bytes }) => file(path, mode, bytes))
  return {
    // The oldest spec, so that the operator's configs decide which Ignition is needed.
    ignition: { version: '3.0.0' },
    storage: { files: [file('/etc/hostname', 0o644, `${hostname}\n`), ...nics.flatMap(networkFiles), ...added] },
    ...(sshAuthorizedKeys.length > 0 && { passwd: { users: [{ name: 'core', sshAuthorizedKeys }] } }),
    // To Ignition, `enabled: false` is an order to disable.
    ...(units.length > 0 && {
      systemd: { units: units.map(({ name, contents, enabled }) => ({ name, contents, ...(enabled && { enabled }) })) },
    }),
  }
}

/** Ignition reports nothing by itself, and has finished before the system starts. */
export function withFirstBootReport({ files, units }: Additions, reportUrl: string): Additions {
  const template = (name: string): Buffer => readFileSync(packagePath('templates', 'first-boot', name))
  return {
    files: [
      ...files,
      { path: `/etc/metalman/${REPORT_SCRIPT}`, mode: 0o644, bytes: template(REPORT_SCRIPT) },
      { path: '/etc/metalman/report-url', mode: 0o600, bytes: Buffer.from(`${reportUrl}\n`) },
    ],
    units: [...units, { name: REPORT_UNIT, contents: template(REPORT_UNIT).toString(), enabled: true }],
  }
}

/** What a machine's Ignition config is merged from: its own settings, then the operator's configs, which win. */
export function ignitionInputs(machine: Machine, configs: Source[], additions = NO_ADDITIONS): (Input | Source)[] {
  const name = `machine ${machine.metadata.name}`
  const config = hostConfig(hostSettingsOf(machine), additions)
  return [{ name, config, locate: () => ({ position: name, path: '' }) }, ...configs]
}

/** The inputs for showing a machine's config. `note` is told if the machine is not one that Ignition sets up. */
export async function ignitionInputsOf(
  store: Store,
  machine: Machine,
  note: (message: string) => void,
): Promise<(Input | Source)[]> {
  const cluster = clusterNameOf(machine)
  const options = { apiServerUrl: process.env.METALMAN_APISERVER_URL || undefined }
  const join = cluster === undefined ? undefined : planJoin(machine, await requireCluster(store, cluster), options)
  const { additions, externalConfigs = [] } = join ? await nodeConfiguration(store, machine, { ...options, join }) : {}
  if (join && join.method !== 'external') note("an install adds its token and the digests of the node's programs")
  const configs = [...externalConfigs, ...(await readMachineConfigs(store, machine))]
  const image = diskImageOf(machine) ?? ''
  const written = provisionerOf(configs)
  const provisioner =
    machine.spec.os?.provisioner ?? written ?? (CLOUD_INIT_SYSTEM.test(image) ? 'cloud-init' : undefined)
  if (provisioner !== undefined && provisioner !== 'ignition') {
    const how = provisioner === 'none' ? 'has no provisioner' : 'is set up by cloud-init'
    note(`machine "${machine.metadata.name}" ${how}; this is what its settings would be under Ignition`)
  }
  return ignitionInputs(machine, written === 'ignition' ? configs : [], additions)
}
