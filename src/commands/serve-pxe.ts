import { once } from 'node:events'
import { startServer } from '../server/serve.ts'
import { openStore } from '../store/open.ts'
import { BaseCommand } from '../ui/base-command.ts'
import { serverFlags, serverSettingsFrom } from '../ui/flags/server.ts'
import { ServerLog } from '../ui/server-log.ts'
import { interruptSignal } from '../ui/signals.ts'
import { placeOf } from '../ui/store.ts'
import { formatServerSummary } from '../ui/views/server-summary.ts'

export default class ServePxe extends BaseCommand {
  static override summary = 'Netboot the registered machines: DHCP, TFTP, HTTP and HTTPS in one process'
  static override description = 'Runs until interrupted, and picks up changes to machines within a second.'
  static override examples = [
    'sudo <%= config.bin %> serve-pxe --dhcp-interface eth1',
    'sudo <%= config.bin %> serve-pxe --dhcp-interface eth0 --dhcp-mode proxy',
    'sudo <%= config.bin %> serve-pxe --site rack-a --default-netboot-image dir:./netboot --log-format json',
  ]
  static override flags = serverFlags

  async run(): Promise<void> {
    const { flags } = await this.parse(ServePxe)
    const settings = serverSettingsFrom(flags)
    const stopped = once(interruptSignal(), 'abort')
    const write = (text: string): boolean => process.stderr.write(text)
    const log = new ServerLog({ format: flags['log-format'], level: flags['log-level'], write })

    await using store = await openStore(
      placeOf(flags),
      (fault) => {
        throw fault
      },
      { isServer: true },
    )
    await using server = await startServer(store, settings, log.report)
    log.flush()
    this.result(flags, server.summary)
    const shown = { state: store.location, cache: settings.cacheDir, 'netboot image': settings.defaultImage?.reference }
    this.note(formatServerSummary(flags['log-format'], server.summary, shown))
    await stopped
    log.report({ service: 'server', type: 'stopping', level: 'info', message: 'shutting down' })
  }
}
