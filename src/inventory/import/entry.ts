import type { Sighting } from '../../bmc/pin.ts'
import type { MachineSettings } from '../settings.ts'

export interface EntrySettings extends MachineSettings {
  /** Routers of several subnets, of which a NIC takes the one in its own. */
  nearbyGateways?: string[]
}

/** One machine as a file describes it, whatever the file's format. */
export interface Entry {
  /** `file:line` */
  place: string
  /** Without one it is named after its MAC. */
  name?: string
  /** Its addresses may still lack their prefix. */
  settings: EntrySettings
  /** The certificate that its BMC has shown, for a machine that is new. */
  pin?: Pick<Sighting, 'origin' | 'fingerprint'>
  /** With any, the entry is not read further. */
  faults: string[]
}

export interface Inventory {
  entries: Entry[]
  /** How the file was understood, and what was left out. */
  notes: string[]
}
