import { spawn } from 'node:child_process'
import type { Accelerator, Hardware } from '../record.ts'
import type { Toolchain } from '../requirements.ts'
import { boardArguments } from './arguments.ts'

const PROBE_MS = 5000
/** What UEFI and the BIOS print once they have started up and found nothing to boot. */
const FIRMWARE_FINISHED = /BdsDxe|UEFI Interactive Shell|No bootable device/

/** KVM if the firmware really runs to its end under it: in some virtual machines /dev/kvm opens, and guests hang. */
export async function chooseAccelerator(
  hardware: Hardware,
  toolchain: Toolchain,
  limitMs = PROBE_MS,
): Promise<Accelerator> {
  // Where there is no KVM for this architecture, QEMU ends at once.
  const board = boardArguments({ hardware: { ...hardware, memoryMiB: 256 }, toolchain, accelerator: 'kvm' })
  const probe = spawn(toolchain.qemu, [...board, '-serial', 'stdio'], {
    stdio: ['ignore', 'pipe', 'ignore'],
    timeout: limitMs,
    killSignal: 'SIGKILL',
  })
  let output = ''
  probe.stdout.setEncoding('latin1').on('data', (text: string) => {
    output += text
    if (FIRMWARE_FINISHED.test(output)) probe.kill('SIGKILL')
  })
  await new Promise((resolve) => probe.on('error', resolve).on('close', resolve))
  return FIRMWARE_FINISHED.test(output) ? 'kvm' : 'tcg'
}
