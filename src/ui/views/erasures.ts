import { stringify } from 'csv-stringify/sync'
import type { Erasure } from '../../api/erasure-schema.ts'
import { formatTable } from './table.ts'

export function formatErasures(erasures: Erasure[]): string {
  const rows = erasures.map(({ spec: { machine, disk, outcome, level, method, endedAt } }) => {
    return [machine, disk.name, disk.serial, outcome, level, method, endedAt]
  })
  return formatTable(['MACHINE', 'DISK', 'SERIAL', 'OUTCOME', 'LEVEL', 'METHOD', 'ENDED'], rows)
}

// prettier-ignore
const COLUMNS = [
  'machine', 'system.vendor', 'system.model', 'system.serial', 'system.uuid', 'disk.name', 'disk.vendor', 'disk.model',
  'disk.serial', 'disk.wwn', 'disk.bytes', 'disk.transport', 'disk.rotational', 'outcome', 'levelAsked', 'level',
  'method', 'tool', 'verification', 'remarks', 'startedAt', 'endedAt', 'operation',
]

/** A drive chooses its own serial, which a spreadsheet must not take for a formula. */
export function erasuresAsCsv(erasures: Erasure[]): string {
  const options = { header: true, columns: COLUMNS, escape_formulas: true, cast: { boolean: String } }
  return stringify(
    erasures.map(({ spec }) => spec),
    options,
  ).trimEnd()
}
