import type { Duplex } from 'node:stream'
import pLimit from 'p-limit'
import { errorMessage } from '../../common/errors.ts'
import { Refusal } from '../redfish/messages.ts'
import type { EmulatedHost } from '../redfish/state.ts'
import { type Guest, guestArguments } from './arguments.ts'
import { type Ending, type QemuProcess, startQemu } from './process.ts'

export interface QemuHostOptions {
  guest: Guest
  pidFile: string
  tpmFolder?: string
  /** Given the serial port of each boot. */
  onSerial: (port: Duplex) => void
  /** The BMC's boot override for a boot that the guest itself begins, or `None`. */
  overrideAtReboot: () => string
  /** The URL of the BMC's virtual CD. A guest has the one that was there when it booted. */
  media: () => string | undefined
  log: (message: string) => void
}

/** A server that is one QEMU process per boot, so that each boot can have its own order of devices. */
export function qemuHost({
  guest,
  pidFile,
  tpmFolder,
  onSerial,
  overrideAtReboot,
  media,
  log,
}: QemuHostOptions): EmulatedHost {
  // Requests to the BMC and the guest's own reboots run one at a time.
  const lock = pLimit(1)
  let current: QemuProcess | undefined

  async function boot(target: string, hasCd = true): Promise<void> {
    try {
      const started = await startQemu(
        guest.toolchain.qemu,
        guestArguments(guest, target, hasCd || target === 'Cd' ? media() : undefined),
        pidFile,
        tpmFolder,
      )
      current = started
      onSerial(started.serial)
      log(`booting, with override ${target}`)
      // A reboot that fails has been logged, and leaves the machine off.
      started.ended.then((ending) => lock(() => afterEnd(started, ending))).catch(() => {})
    } catch (error) {
      current = undefined
      log(errorMessage(error))
      throw new Refusal(400, 'GeneralError', errorMessage(error))
    }
  }

  async function afterEnd(ended: QemuProcess, { rebooted, fault }: Ending): Promise<void> {
    if (current !== ended) return
    // The image may have been withdrawn a moment before its eject, and QEMU would not start with it.
    if (rebooted) return boot(overrideAtReboot(), false)
    current = undefined
    log(fault ?? 'powered itself off')
  }

  return {
    isOn: () => current !== undefined,
    powerOn: (target) => lock(() => (current ? undefined : boot(target))),
    pressPowerButton: () => lock(() => current?.pressPowerButton()),
    forceOff: () =>
      lock(async () => {
        if (!current) return
        await current.kill()
        current = undefined
        log('power cut')
      }),
  }
}
