import type { Hardware } from '../../lab/record.ts'
import { findToolchain } from '../../lab/requirements.ts'
import { labStatus } from '../../lab/status.ts'
import { labUp } from '../../lab/up.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { cacheDirOf, cacheFlags, dryRunFlag, stateDirOf, stateFlags } from '../../ui/flags/common.ts'
import { labFlags } from '../../ui/flags/lab.ts'
import { interruptSignal } from '../../ui/signals.ts'
import { openStoreOf, storeWords } from '../../ui/store.ts'
import { formatLab } from '../../ui/views/lab.ts'

export default class LabUp extends BaseCommand {
  static override summary = 'Start a virtual rack: QEMU machines with blank disks, each behind a Redfish BMC'
  static override description =
    'The machines are registered, powered off, in a site of their own, and a serve-pxe is started for them. ' +
    'They have no route out. Needs root.'
  static override examples = [
    'sudo <%= config.bin %> lab up',
    'sudo <%= config.bin %> lab up --machines 3 --firmware secure-boot --disks 2 --memory 4G',
  ]
  static override flags = { ...labFlags, ...dryRunFlag, ...stateFlags, ...cacheFlags }

  async run(): Promise<void> {
    const { flags } = await this.parse(LabUp)
    const hardware: Hardware = {
      architecture: flags.arch ?? (process.arch === 'arm64' ? 'arm64' : 'amd64'),
      firmware: flags.firmware,
      memoryMiB: flags.memory,
      cpus: flags.cpus,
      networkFirst: flags['network-first'] ?? false,
      tpm: flags.tpm,
      bond: flags.bond,
      diskBuses: flags['disk-bus'],
    }
    const toolchain = findToolchain(hardware)
    const stateDir = stateDirOf(flags)
    await using store = await openStoreOf(flags)
    const lab = await labUp(store, {
      stateDir,
      storeFlags: storeWords(flags),
      cacheDir: cacheDirOf(flags),
      hardware,
      toolchain,
      machines: flags.machines,
      disks: flags.disks,
      diskBytes: flags['disk-size'] * 2 ** 20,
      accelerator: flags.accelerator,
      server: !flags['no-server'],
      register: !flags['no-register'],
      dryRun: flags['dry-run'],
      signal: interruptSignal(),
    })
    const status = labStatus(stateDir, lab)
    const plan = `would start ${lab.machines.map(({ name }) => name).join(', ')}, with ${lab.accelerator} (dry run)`
    this.result(flags, status, () => (flags['dry-run'] ? plan : formatLab(status)))
  }
}
