import { siteOf } from '../api/resource.ts'
import { deleteTimeline } from '../store/timelines.ts'
import type { ServerContext } from './context.ts'
import type { Netboot } from './netboot.ts'
import { Recorder } from './recorder.ts'

export function keepTimelines(context: ServerContext, { fleet, listeners }: Netboot): void {
  const { store, settings, report, observers, resources } = context
  const recorder = resources.add(new Recorder(store, settings.site, report))
  observers.push((event) => {
    const { machine: name, type, address = '' } = event
    // TLS fails before a client can say who it is.
    const machine = type === 'handshake-failed' ? fleet.findByAddress(address)?.machine : fleet.named(name ?? '')
    recorder.record(event, machine)
  })
  listeners.push((machine) => {
    if (fleet.named(machine.metadata.name)) return
    recorder.forget(machine)
    // kubectl deletes the machine alone. A timeline that stays does no harm.
    if (siteOf(machine) === settings.site) deleteTimeline(store, machine).catch(() => undefined)
  })
}
