// What `top` shows, as lines that fit the terminal.
import type { Explanation } from '../../diagnosis/explain.ts'
import { timelineLines, verdictLines } from '../views/diagnosis.ts'
import { inOneLine, printable } from '../views/table.ts'
import type { FleetRow } from './rows.ts'

export interface Line {
  text: string
  style?: 'heading' | 'selected' | 'attention' | 'dim'
}

export interface Size {
  columns: number
  rows: number
}

const MAX_NAME_WIDTH = 24
/** The summary, the headings and the keys. */
export const FRAME_LINES = 3

/** Long names tend to differ at their end. */
function cell(text: string | undefined, width: number): string {
  const shown = text ?? '-'
  const tail = Math.floor(width / 2)
  return shown.length > width ? `${shown.slice(0, width - tail - 1)}…${shown.slice(-tail)}` : shown.padEnd(width)
}

function summaryOf(rows: FleetRow[], total: number): string {
  const counts = new Map<string, number>()
  for (const { phase } of rows) if (phase) counts.set(phase, (counts.get(phase) ?? 0) + 1)
  const share = rows.length === total ? `${total}` : `${rows.length} of ${total}`
  return [
    `${share} machine${total === 1 ? '' : 's'}`,
    ...[...counts].map(([phase, count]) => `${count} ${phase}`),
  ].join(', ')
}

export function fleetLines(
  rows: FleetRow[],
  total: number,
  view: { first: number; count: number; selected?: string },
): Line[] {
  const shown = rows.slice(view.first, view.first + view.count)
  const nameWidth = Math.min(
    MAX_NAME_WIDTH,
    shown.reduce((most, { name }) => Math.max(most, name.length), 4),
  )
  const format = (name: string, phase?: string, power?: string, stage?: string, last = ''): string =>
    [cell(name, nameWidth), cell(phase, 12), cell(power?.slice(0, 5), 5), cell(stage?.slice(0, 16), 16), last]
      .join(' ')
      .trimEnd()
  const lineOf = ({ name, phase, power, stage, progress, message = '', needsAttention }: FleetRow): Line => ({
    text: format(
      name,
      phase,
      power && printable(power),
      stage,
      `${progress === undefined ? '' : `${Math.floor(progress * 100)}% `}${printable(inOneLine(message))}`,
    ),
    style: name === view.selected ? 'selected' : needsAttention ? 'attention' : undefined,
  })
  return [
    { text: summaryOf(rows, total) },
    { text: format('NAME', 'PHASE', 'POWER', 'STAGE', 'PROGRESS OR LAST ERROR'), style: 'heading' },
    ...shown.map(lineOf),
  ]
}

/** The verdict stays, and the timeline above it scrolls. `back` counts lines from its end. */
export function machineLines(
  { machine, phase, timeline, verdict }: Explanation,
  { columns, rows }: Size,
  back: number,
): { lines: Line[]; back: number } {
  const wrap = (text: string): string[] => text.match(new RegExp(`.{1,${columns}}(?= |$)|.{1,${columns}}`, 'g')) ?? []
  const [history, ending] = [timelineLines(timeline).flatMap(wrap), verdictLines(verdict).flatMap(wrap)]
  const room = Math.max(1, rows - FRAME_LINES - ending.length)
  const scrolled = Math.max(0, Math.min(back, history.length - room))
  const visible = history.slice(0, history.length - scrolled).slice(-room)
  const title: Line = { text: [machine, phase].filter(Boolean).join(': '), style: 'heading' }
  return { lines: [title, ...[...visible, '', ...ending].map((text) => ({ text }))], back: scrolled }
}
