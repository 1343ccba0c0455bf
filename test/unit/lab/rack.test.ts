import { appendFile, mkdir, readFile, writeFile } from 'node:fs/promises'
import { BlockList } from 'node:net'
import { join } from 'node:path'
import fc from 'fast-check'
import { plainText } from '../../../src/common/terminal-text.ts'
import { readConsoleLog } from '../../../src/lab/console.ts'
import { chooseSubnet } from '../../../src/lab/network.ts'
import { recordProcess, runningProcess, stopProcess } from '../../../src/lab/processes.ts'
import { chooseAccelerator } from '../../../src/lab/qemu/accelerator.ts'
import { machineFiles } from '../../../src/lab/record.ts'
import { findToolchain } from '../../../src/lab/requirements.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { start } from '../../support/process.ts'

describe("the lab's subnet", () => {
  test('overlaps no network of the host', () => {
    const byte = fc.integer({ min: 0, max: 255 })
    const network = fc.tuple(fc.constantFrom('10.213', '172.29'), byte, byte, fc.integer({ min: 8, max: 32 }))
    const property = fc.property(fc.array(network), byte, (networks, first) => {
      const chosen = chooseSubnet(
        networks.map(([range, third, last, bits]) => `${range}.${third}.${last}/${bits}`),
        first,
      )
      const taken = new BlockList()
      for (const [range, third, last, bits] of networks) taken.addSubnet(`${range}.${third}.${last}`, bits)
      return Array.from({ length: 256 }).every((_, last) => !taken.check(`${chosen}.${last}`))
    })
    fc.assert(property, { seed: 1, numRuns: 50 })
  })

  test("avoids single addresses, and ignores a VPN's catch-all routes", () => {
    expect(chooseSubnet(['0.0.0.0/1', '128.0.0.0/1', '10.213.7.200'], 7)).toBe('10.213.8')
  })

  test('is refused when every private range is in use', () => {
    expect(() => chooseSubnet(['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16'], 0)).toThrow('the lab has no subnet')
  })
})

describe('what the lab needs', () => {
  test('root, programs and firmware are named together', () => {
    const host = { path: '/usr/bin', isRoot: false, exists: (file: string) => /\/(?:ip|unshare)$/.test(file) }
    expect(() => findToolchain({ architecture: 'arm64', firmware: 'uefi' }, host)).toThrow(
      expect.objectContaining({
        message: 'the lab needs root, to make its network; qemu-system-aarch64; UEFI firmware for arm64 (AAVMF)',
        hint:
          'run "apt-get install qemu-system-arm qemu-efi-aarch64" (Debian) or ' +
          '"dnf install qemu-system-aarch64-core edk2-aarch64" (Fedora), then run this command with sudo',
      }),
    )
  })

  test('firmware is never paired with the variables of another build', () => {
    const host = { path: '/usr/bin', isRoot: true, exists: (file: string) => !file.endsWith('VARS_4M.fd') }
    expect(findToolchain({ architecture: 'amd64', firmware: 'uefi' }, host).uefi).toEqual({
      code: '/usr/share/edk2/ovmf/OVMF_CODE.fd',
      variables: '/usr/share/edk2/ovmf/OVMF_VARS.fd',
    })
  })

  test.each([
    [['--arch', 'arm64', '--firmware', 'bios'], 'no arm64 machines with bios'],
    [['--memory', '2048'], '--memory: "2048" is not a size from 128M to 1T'],
    [['--disk-size', '9T'], '--disk-size: "9T" is not a size from 1M to 8T'],
    [['--machines', '0'], 'greater than or equal to 1'],
  ])('lab up %j is bad input', async (flags, message) => {
    await using dir = await tempDir()
    const result = await metalmanIn(dir.path)(['lab', 'up', '--dry-run', ...flags])
    expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining(message) })
  })

  test('without a lab, status says how to start one and down has nothing to do', async () => {
    await using dir = await tempDir()
    const metalman = metalmanIn(dir.path)
    expect(await metalman(['lab', 'status'])).toMatchObject({ status: 1, stderr: expect.stringContaining('lab up') })
    expect(await metalman(['lab', 'down'])).toMatchObject({ status: 0, stdout: expect.stringContaining('no lab') })
  })
})

describe('the trial of KVM', () => {
  const hardware = { architecture: 'amd64', firmware: 'uefi', memoryMiB: 256, cpus: 1, networkFirst: false } as const

  test.each([
    ['kvm', 'reaches the end of the firmware', 'echo "BdsDxe: No bootable option"; exec sleep 60'],
    ['tcg', 'has no KVM', 'exit 1'],
    ['tcg', 'starts and hangs', 'echo SeaBIOS; exec sleep 60'],
  ])('chooses %s when QEMU %s', async (expected, _, script) => {
    await using dir = await tempDir()
    const qemu = join(dir.path, 'qemu')
    await writeFile(qemu, `#!/bin/sh\n${script}\n`, { mode: 0o755 })
    expect(await chooseAccelerator(hardware, { qemu }, expected === 'kvm' ? 30_000 : 300)).toBe(expected)
  })
})

test('a process that merely has the recorded id is left alone', async () => {
  await using dir = await tempDir()
  await using child = start('sleep', ['60'])
  const [file, stale] = [join(dir.path, 'pid'), join(dir.path, 'stale')]
  recordProcess(file, child.pid)
  await writeFile(stale, (await readFile(file, 'utf8')).replace(/ \d+ /, ' 1 '))
  await stopProcess(stale)
  expect(runningProcess(file)).toBe(child.pid)
  await stopProcess(file)
  expect(await child.exited).toMatchObject({ signal: 'SIGTERM' })
})

describe('a console log', () => {
  test("keeps firmware's words and drops its control of the terminal", () => {
    expect(plainText('\x1bc\x1b[?7l\x1b[2J\x1b[01;01H\x1b[=3hBdsDxe\r\n\x1b[1mok\x1b[0m\x07')).toBe('\nBdsDxe\nok')
  })

  test('never steers the terminal, whatever the guest prints', () => {
    const piece = fc.oneof(fc.constantFrom('\x1b', '[', '\x9b', ']0;', '6n', '\r'), fc.string({ unit: 'binary' }))
    const property = fc.property(fc.array(piece), (pieces) => !/[^\P{Cc}\n\t]/u.test(plainText(pieces.join(''))))
    fc.assert(property, { seed: 1 })
  })

  test('is followed across an escape sequence that arrives in two parts', async () => {
    await using dir = await tempDir()
    const files = machineFiles(dir.path, 'lab-1')
    await mkdir(files.dir, { recursive: true })
    await writeFile(files.consoleLog, 'one \x1b[3')
    const log = readConsoleLog(files, () => true)
    expect((await log.next()).value).toBe('one ')
    await appendFile(files.consoleLog, '1mtwo')
    expect((await log.next()).value).toBe('two')
    await log.return(undefined)
  })
})
