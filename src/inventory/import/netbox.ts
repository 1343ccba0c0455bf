// NetBox's export of devices, whose headings are ours but do not all mean the same.
import { isLabelValue } from '../../api/names.ts'
import type { Entry } from './entry.ts'

const NOT_A_SERVER = /\b(?:switch|router|firewall|leaf|spine|pdu|ups|panel|console|access point)(?:e?s)?\b/i

/** By its headings' letters. It has no MAC, unless someone has added a custom field. */
export function isDeviceExport(headings: string[], hasMac: boolean): boolean {
  const has = (...names: string[]): boolean => names.some((name) => headings.includes(name))
  if (!has('name')) return false
  if (hasMac) return has('status') && has('tenant') && has('role', 'devicerole') && has('type', 'devicetype')
  return has('oobip', 'primaryip', 'primaryipv') || (has('status') && has('site') && has('role', 'devicerole'))
}

/** Why a device is no machine, if it is not. */
export function whyNoMachine({ name, settings: { role } }: Entry): string | undefined {
  if (name === undefined) return 'the device has no name'
  return NOT_A_SERVER.test(role?.replaceAll('_', ' ') ?? '') ? 'its role is not that of a server' : undefined
}

/** A role there is free text, and a site is given by its name and not by its slug. */
export function adaptDevice({ settings }: Entry): void {
  if (settings.role !== 'control-plane' && settings.role !== 'worker') settings.role = undefined
  if (settings.site && !isLabelValue(settings.site))
    settings.site = (settings.site.toLowerCase().match(/[a-z\d]+/g) ?? [settings.site]).join('-')
}
