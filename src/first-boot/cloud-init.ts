import { readFileSync } from 'node:fs'
import { stringify } from 'yaml'
import { packagePath } from '../common/package-files.ts'
import { renderPackageTemplate } from '../go-template/package-templates.ts'
import type { Source } from '../ignition/input.ts'
import { type Additions, NO_ADDITIONS } from './additions.ts'
import type { HostSettings, NicSettings } from './host-settings.ts'
import { formatMultipart, type MimePart } from './mime.ts'
import { BOOTHOOK, CLOUD_CONFIG, readUserData, type UserDataPart } from './user-data.ts'

/**
 * cloud-init can join lists only while it lets the first value of anything else stand. So that the later config wins
 * all the same, configs are sent last to first, each putting its lists in front.
 */
const MERGE_BENEATH = 'dict(no_replace,recurse_list)+list(prepend)'

export interface SeedOptions {
  instanceId: string
  reportUrl: string
  additions?: Additions
}

/** Every string is quoted, because cloud-init's YAML 1.1 reads a MAC of digits as a number and `no` as false. */
function toYaml(value: object): string {
  return stringify(value, { defaultStringType: 'QUOTE_DOUBLE', defaultKeyType: 'PLAIN', lineWidth: 0 })
}

function ethernet({ mac, address, gateway, dns, metric, required }: NicSettings): object {
  const nic = { match: { macaddress: mac }, ...(!required && { optional: true }) }
  if (!address) return { ...nic, dhcp4: true, 'dhcp-identifier': 'mac', 'dhcp4-overrides': { 'route-metric': metric } }
  const route = { to: '0.0.0.0/0', via: gateway, metric, ...(address.endsWith('/32') && { 'on-link': true }) }
  return {
    ...nic,
    dhcp4: false,
    addresses: [address],
    ...(gateway && { routes: [route] }),
    ...(dns.length > 0 && { nameservers: { addresses: dns } }),
  }
}

function ownPart(name: string, type: string, text: string): UserDataPart {
  return { name, headers: new Map([['content-type', `${type}; charset="utf-8"`]]), body: Buffer.from(text) }
}

function additionsConfig({ files, units }: Additions): object {
  const unitFiles = units.map(({ name, contents }) => ({
    path: `/etc/systemd/system/${name}`,
    mode: 0o644,
    bytes: Buffer.from(contents),
  }))
  const written = [...files, ...unitFiles].map(({ path, mode, bytes }) => ({
    path,
    permissions: `0${mode.toString(8).padStart(3, '0')}`,
    encoding: 'b64',
    content: Buffer.from(bytes).toString('base64'),
  }))
  if (written.length === 0) return {}
  const enabled = units.filter((unit) => unit.enabled).map(({ name }) => name)
  // Waiting for a unit that is ordered after cloud-init would never end.
  const start = enabled.length > 0 ? [['systemctl', 'enable', '--now', '--no-block', '--', ...enabled]] : []
  return { write_files: written, runcmd: [['systemctl', 'daemon-reload'], ...start] }
}

function ownConfig(host: HostSettings, theirs: UserDataPart[], additions: Additions): UserDataPart[] {
  // The machine's keys go to the image's default user, whom any other list of users would replace.
  const keepsDefaultUser = host.sshAuthorizedKeys.length > 0 && theirs.some(({ keys }) => keys?.includes('users'))
  const config = { ...(keepsDefaultUser && { users: ['default'] }), ...additionsConfig(additions) }
  return Object.keys(config).length > 0 ? [ownPart('metalman', CLOUD_CONFIG, `#cloud-config\n${toYaml(config)}`)] : []
}

function leavesMergingToUs({ keys, headers }: UserDataPart): boolean {
  if (headers.has('merge-type') || headers.has('x-merge-type')) return false
  return keys !== undefined && !keys.includes('merge_how') && !keys.includes('merge_type')
}

function holdsOtherParts({ headers }: UserDataPart): boolean {
  return /^text\/(?:x-include|cloud-config-archive)/.test(headers.get('content-type') ?? '')
}

function mergedBeneath(part: UserDataPart): UserDataPart {
  return { ...part, headers: new Map(part.headers).set('merge-type', MERGE_BENEATH) }
}

/** Scripts run in the order of their file names, and one would overwrite another of the same name. */
function numbered({ name, headers, body }: UserDataPart, index: number): MimePart {
  const file = `${String(index).padStart(5, '0')}-${name.replace(/[^\w.-]+/g, '_').slice(-64)}`
  return { headers: new Map(headers).set('content-disposition', `attachment; filename="${file}"`), body }
}

function userData(host: HostSettings, configs: Source[], { reportUrl, additions = NO_ADDITIONS }: SeedOptions): string {
  const theirs = configs.flatMap(readUserData)
  const hook = renderPackageTemplate('first-boot/cloud-init-reporting.sh', {
    endpoint: JSON.stringify(reportUrl),
    url: reportUrl.replace(/\s/g, encodeURIComponent),
    reporter: readFileSync(packagePath('templates', 'first-boot', 'report-first-boot.sh'), 'utf8'),
  })
  const parts = [
    ownPart('metalman-reporting', BOOTHOOK, hook),
    // What these hold replaces any list that came before it.
    ...theirs.filter(holdsOtherParts),
    ...theirs.filter(leavesMergingToUs).reverse().map(mergedBeneath),
    ...theirs.filter((part) => !leavesMergingToUs(part) && !holdsOtherParts(part)),
    // Last, where no other part's way of merging can drop it.
    ...ownConfig(host, theirs, additions).map(mergedBeneath),
  ]
  return formatMultipart(parts.map(numbered))
}

/** The files of a NoCloud seed, by name. */
export function cloudInitSeed(host: HostSettings, configs: Source[], options: SeedOptions): Record<string, string> {
  const keys = host.sshAuthorizedKeys
  const ethernets = Object.fromEntries(host.nics.map((nic) => [nic.id, ethernet(nic)]))
  return {
    'meta-data': toYaml({
      'instance-id': options.instanceId,
      'local-hostname': host.hostname,
      ...(keys.length > 0 && { 'public-keys': keys }),
    }),
    'network-config': toYaml({ version: 2, ethernets }),
    'user-data': userData(host, configs, options),
    // User-data can switch vendor-data off and replaces its lists, so nothing of ours is here.
    'vendor-data': '#cloud-config\n{}\n',
  }
}
