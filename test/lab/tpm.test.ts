import { readFile, rm, truncate, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { tinyDiskImage } from '../support/disk-images.ts'
import { startRack } from '../support/rack.ts'

const MARK = 'for-this-TPM-alone'
const DISK_BYTES = 256 * 2 ** 20

test(
  'a machine installs under "required", and a twin with its MAC and another TPM gets nothing',
  async () => {
    await using rack = await startRack({ firmware: 'uefi', diskSize: '256M', labFlags: ['--tpm'] })
    const [config, disk] = [rack.folder.join('config'), rack.machine.disks[0].path]
    await writeFile(config, `#cloud-config\nruncmd: [echo ${MARK}]\n`)

    await rack.provision('--image', await tinyDiskImage(), '--config', config, '--tpm', 'required').endsWith(0)

    const { tpm } = (await rack.metalman('machine', 'get', 'n1')).status
    expect([tpm.ekPublicKey, (await readFile(disk)).includes(MARK)]).toEqual([
      expect.stringContaining('PUBLIC KEY'),
      true,
    ])

    await rack.metalman('machine', 'power', 'n1', 'off', '--force', '--yes')
    await rm(join(dirname(disk), 'tpm'), { recursive: true })
    for (const bytes of [0, DISK_BYTES]) await truncate(disk, bytes)
    await rack.metalman('machine', 'repave', 'n1', '--yes')
    await rack.waitFor('the refusal', (serial) => serial.includes("403: this is not the machine's TPM"))

    await rack.waitFor(
      'the verdict',
      async () => (await rack.metalman('machine', 'explain', 'n1')).verdict.cause === 'tpm-refused',
    )
    expect((await rack.metalman('machine', 'get', 'n1')).status).toMatchObject({
      tpm,
      install: { stage: 'Netbooting' },
    })
    expect((await readFile(disk)).equals(Buffer.alloc(DISK_BYTES))).toBe(true)
  },
  40 * 60_000,
)
