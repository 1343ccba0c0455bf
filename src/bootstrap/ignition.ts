import { isIPv4, isIPv6 } from 'node:net'
import type { Machine } from '../api/machine-schema.ts'
import type { Config, File } from '../ignition/config.ts'
import type { Input, Source } from '../ignition/input.ts'
import { dataUrl } from '../ignition/spec/data-url.ts'
import type { Store } from '../store/store.ts'
import { renderPackageTemplate } from '../template/package-templates.ts'
import { type HostSettings, hostSettingsOf, type NetworkCard } from './host-settings.ts'
import { readMachineConfigs } from './machine-configs.ts'

function file(path: string, mode: number, text: string): File {
  return { path, mode, overwrite: true, contents: { source: dataUrl(text) } }
}

/** Flatcar and Debian read networkd's file, Fedora CoreOS NetworkManager's; each ignores the other. */
function networkFiles(card: NetworkCard): File[] {
  const data = { ...card, dns4: card.dns.filter(isIPv4), dns6: card.dns.filter(isIPv6) }
  const networkd = renderPackageTemplate('network/networkd.network.tmpl', data)
  const networkManager = renderPackageTemplate('network/network-manager.nmconnection.tmpl', data)
  return [
    file(`/etc/systemd/network/50-${card.id}.network`, 0o644, networkd),
    file(`/etc/NetworkManager/system-connections/${card.id}.nmconnection`, 0o600, networkManager),
  ]
}

function hostConfig({ hostname, cards, sshAuthorizedKeys }: HostSettings): Config {
  return {
    // The oldest spec, so that the operator's configs decide which Ignition is needed.
    ignition: { version: '3.0.0' },
    storage: { files: [file('/etc/hostname', 0o644, `${hostname}\n`), ...cards.flatMap(networkFiles)] },
    ...(sshAuthorizedKeys.length > 0 && { passwd: { users: [{ name: 'core', sshAuthorizedKeys }] } }),
  }
}

/** What a machine's Ignition config is merged from: its own settings, then the operator's configs, which win. */
export async function ignitionInputsOf(store: Store, machine: Machine): Promise<(Input | Source)[]> {
  const name = `machine ${machine.metadata.name}`
  const own: Input = { name, config: hostConfig(hostSettingsOf(machine)), locate: () => ({ position: name, path: '' }) }
  return [own, ...(await readMachineConfigs(store, machine))]
}
