// What only the installer's own kernel can show: drivers, device names, FAT, RAID and UEFI variables.
import { readFile, truncate, writeFile } from 'node:fs/promises'
import { parseHardware } from '../../src/install/wire.ts'
import { defaultImage } from '../support/default-image.ts'
import { startDnsmasq } from '../support/dnsmasq.ts'
import { tempDir } from '../support/files.ts'
import { bootInstaller, GUEST_MAC, prepareServer, startServer, TOKEN } from '../support/installer.ts'
import { createNetwork } from '../support/netns.ts'
import { mustRun } from '../support/process.ts'
import { MIB } from '../support/raw-disk.ts'

const SEED = { 'user-data': '#cloud-config\n', 'meta-data': 'a: b\n', 'network-config': 'c: d\n', 'vendor-data': '' }

// Runs in place of `install`: leaves half an array and old boot entries as a live system would, then installs.
const WRAPPER = `set -e
modprobe md-mod
printf md0 >/sys/module/md_mod/parameters/new_array
echo none >/sys/block/md0/md/metadata_version
cat /sys/block/vda/vda1/dev >/sys/block/md0/md/new_dev
for old in 1 2; do efibootmgr -q -c -d /dev/vda -p 1 -L metalman -l "/old$old.efi"; done
sh /usr/lib/metalman/real-install
efibootmgr
test ! -e /sys/block/md0/md/dev-vda1
echo "year $(date +%Y), hardware $(cat /sys/class/rtc/rtc0/date)"
`

beforeAll(() => defaultImage(), 900_000)

test('a UEFI guest reports its disks, stops old RAID, and gets a seed, a boot entry and the time', async () => {
  await using folder = await tempDir({ image: '', target: '', shim: 'loader' })
  await using network = await createNetwork()
  await startDnsmasq(network, ['--dhcp-range=10.77.0.50,10.77.0.60'])
  const [image, target] = [folder.join('image'), folder.join('target')]
  await truncate(image, 16 * MIB)
  await mustRun('sfdisk', ['-q', '--no-tell-kernel', image], { input: 'label: gpt\n1MiB,4MiB,U\n5MiB,8MiB' })
  await mustRun('mkfs.fat', ['--offset', '2048', image, '4096'])
  await mustRun('mmd', ['-i', `${image}@@1M`, '::EFI', '::EFI/debian'])
  await mustRun('mcopy', ['-i', `${image}@@1M`, folder.join('shim'), '::EFI/debian/shimx64.efi'])
  await truncate(target, 64 * MIB)
  await mustRun('sfdisk', ['-q', '--no-tell-kernel', target], { input: 'label: gpt\n1MiB,32MiB' })
  await prepareServer(network, folder.join('server'), image)
  const script = { disk: '/dev/vda', provisioner: 'cloud-init', config: SEED }
  const server = await startServer(network, folder.join('server'), script)

  const other = Buffer.alloc(MIB, 'keep')
  const others = ['nvme', 'sata', 'scsi', 'usb']
  for (const name of others) await writeFile(folder.join(name), other)
  const devices = [
    'virtio-blk-pci,drive=target,serial=TARGET,addr=0x10',
    'nvme,drive=nvme,serial=NVME1,addr=0x11',
    'ide-hd,drive=sata,bus=ide.1,serial=SATA1,wwn=0x5000c50000000001,model=A model of many characters',
    'ide-cd,bus=ide.2',
    'virtio-scsi-pci,id=hba,addr=0x12',
    'scsi-hd,drive=scsi,bus=hba.0,scsi-id=3,serial=SCSI1',
    'qemu-xhci,addr=0x13',
    'usb-storage,drive=usb,port=2',
  ]
  const install = await readFile(new URL('../../templates/installer/install', import.meta.url))
  const guest = await bootInstaller(network, {
    firmware: 'uefi-pxe',
    initrd: folder.join('initrd'),
    files: new Map([
      ['usr/lib/metalman/install', Buffer.from(WRAPPER)],
      ['usr/lib/metalman/real-install', install],
    ]),
    kernelLine: '',
    args: [
      ['-rtc', 'base=2015-01-01'],
      ...['target', ...others].map((id) => ['-drive', `if=none,format=raw,id=${id},file=${folder.join(id)}`]),
      ...devices.map((device) => ['-device', device]),
    ].flat(),
  })
  await guest.waitFor('metalman: rebooting', 280_000)
  const output = guest.output()
  expect(output).toMatch(/stopping md0[^]*\/dev\/vda is written/)
  expect(output).not.toContain(TOKEN)
  const year = new Date().getUTCFullYear()
  expect(output).toContain(`year ${year}, hardware ${year}-`)
  const entries = [...output.matchAll(/Boot(\w{4})\* metalman(.*)/g)]
  expect(entries.map(([, , path]) => path)).toEqual([expect.stringContaining('\\EFI\\debian\\shimx64.efi')])
  expect(output).toContain(`BootNext: ${entries[0]![1]}`)
  expect(output).toMatch(new RegExp(`BootOrder: .*${entries[0]![1]}`))
  expect(await guest.exited).toMatchObject({ status: 0 })

  const hardware = parseHardware(server.requests('plan')[0]!.body)!
  expect(hardware).toMatchObject({ vendor: 'QEMU', firmware: 'uefi', nics: [{ mac: GUEST_MAC, linkUp: true }] })
  expect(hardware.disks.toSorted((a, b) => a.path!.localeCompare(b.path!))).toMatchObject([
    { path: 'pci-0000:00:10.0', transport: 'virtio', serial: 'TARGET', bytes: 64 * MIB, sectorBytes: 512 },
    { path: 'pci-0000:00:11.0-nvme-1', transport: 'nvme', serial: 'NVME1', rotational: false },
    { path: 'pci-0000:00:12.0-scsi-0:0:3:0', transport: 'scsi', serial: 'SCSI1' },
    { path: 'pci-0000:00:13.0-usb-0:2:1.0-scsi-0:0:0:0', transport: 'usb' },
    {
      path: 'pci-0000:00:1f.2-ata-2',
      transport: 'sata',
      serial: 'SATA1',
      wwn: 'naa.5000c50000000001',
      model: 'A model of many characters',
    },
  ])

  expect(await mustRun('sgdisk', ['-v', target])).toContain('No problems found')
  const seed = JSON.parse(await mustRun('sfdisk', ['--json', target])).partitiontable.partitions.at(-1)
  expect((seed.start + seed.size) * 512).toBe(63 * MIB)
  expect(await mustRun('blkid', ['-p', '-O', `${seed.start * 512}`, target])).toContain(' LABEL="CIDATA"')
  for (const [name, text] of Object.entries(SEED)) {
    expect(await mustRun('mtype', ['-i', `${target}@@${seed.start * 512}`, `::${name}`])).toBe(text)
  }
  for (const name of others) expect(other.equals(await readFile(folder.join(name)))).toBe(true)
}, 300_000)
