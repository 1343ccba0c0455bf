// What is rendered for a host's network, read by the programs of a Debian 13.
import { parse } from 'yaml'
import { linksOf } from '../../src/api/network.ts'
import { networkManagerFiles } from '../../src/first-boot/network/network-manager.ts'
import { networkdFiles } from '../../src/first-boot/network/networkd.ts'
import { effectiveSpecOf } from '../../src/store/profiles/resolve.ts'
import { run } from '../support/cli.ts'
import { debianTree } from '../support/disk-images.ts'
import { tempDir } from '../support/files.ts'
import { filesFor, machineWith } from '../support/first-boot.ts'
import { LAYOUTS, MACS } from '../support/network-layouts.ts'

let tree: string
beforeAll(async () => void (tree = await debianTree()), 30 * 60_000)

const ENTER = `set -e
for folder in run tmp; do mount -t tmpfs none "$1/$folder"; done
mount --bind "$2" "$1/mnt"
mount --rbind /dev "$1/dev"; mount -t proc none "$1/proc"; mount -t sysfs -o ro none "$1/sys"
exec chroot "$1" sh -ec "$3"`

/** Runs a script in the tree, with those files under /mnt, and with no network but loopback. */
async function inDebian(files: Record<string, string>, script: string) {
  await using folder = await tempDir(files)
  return await run('unshare', [
    '--mount',
    '--net',
    '--pid',
    '--fork',
    'sh',
    '-c',
    ENTER,
    '-',
    tree,
    folder.path,
    script,
  ])
}

function machineOn(network: string) {
  const dhcpLeases = [{ mac: MACS[0], ipv4: '10.0.0.11', subnetMask: '255.255.255.0' }]
  const machine = machineWith([], { network }, { dhcpLeases })
  return { ...machine, effectiveSpec: effectiveSpecOf(machine, undefined) }
}

/** Everything that networkd says about a file begins with its path or name. */
async function networkdComplaints(files: Record<string, string>) {
  const { stdout } = await inDebian(
    files,
    `mount --bind /mnt/etc/systemd/network /etc/systemd/network; mkdir -p /run/systemd/netif; touch /run/log
    chown systemd-network: /run/systemd/netif
    SYSTEMD_LOG_LEVEL=debug SYSTEMD_LOG_TARGET=console timeout 30 /usr/lib/systemd/systemd-networkd >/run/log 2>&1 &
    until grep -q 'Enumeration completed' /run/log; do kill -0 $!; sleep 0.2; done
    cat /run/log`,
  )
  expect(stdout).toMatch(/50-.*network: Successfully loaded/)
  return stdout.split('\n').filter((line) => /50-.*\.net(work|dev):(?! Successfully loaded)/.test(line))
}

describe.each(Object.entries(LAYOUTS))('%s', (_, text) => {
  const machine = machineOn(text)
  const { network } = machine.effectiveSpec.os
  const addresses = linksOf(network).flatMap((link) => link.addresses ?? [])

  test('netplan takes it without a warning, and keeps every address', async () => {
    const { 'network-config': config } = await filesFor(machine, 'cloud-init')
    const { status, stdout, stderr } = await inDebian(
      { 'etc/netplan/50.yaml': JSON.stringify({ network: parse(config) }) },
      `chmod 600 /mnt/etc/netplan/*; /usr/libexec/netplan/generate --root-dir /mnt
      cat /mnt/run/systemd/network/*.network`,
    )
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' })
    expect(stdout.match(/(?<=^Address=).*/gm)?.sort() ?? []).toEqual(addresses.toSorted())
  })

  test('systemd-networkd has no complaint', async () => {
    expect(await networkdComplaints(networkdFiles(network, true))).toEqual([])
  })

  test('nmcli reads every keyfile, and drops none of its addresses, routes and rules', async () => {
    const keyfiles = Object.entries(networkManagerFiles(network, true)).filter(([path]) => path.endsWith('connection'))
    expect(keyfiles).toHaveLength(linksOf(network).length)
    for (const [, keyfile] of keyfiles) {
      const modify = 'nmcli --offline connection modify connection.metered no </mnt/keyfile'
      const { status, stdout, stderr } = await inDebian({ keyfile }, modify)
      expect({ status, stderr }).toEqual({ status: 0, stderr: '' })
      const keys = (file: string) => file.match(/^(?:address\d|route\d|routing-rule\d|mtu|lacp_rate|dns)\w*/gm)?.sort()
      expect(keys(stdout)).toEqual(keys(keyfile))
    }
  })
})

test("networkd's complaints are seen", async () => {
  const files = { 'etc/systemd/network/50-a.network': '[Match]\nName=a\n[Network]\nAdress=10.0.0.1/24\n' }
  expect(await networkdComplaints(files)).toEqual([expect.stringContaining('Adress')])
})
