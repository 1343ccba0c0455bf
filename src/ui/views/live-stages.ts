import { Box, render, Static, Text } from 'ink'
import { createElement as h, type ReactElement } from 'react'
import { formatDuration } from '../../common/duration.ts'
import type { StageRow } from './stage-rows.ts'
import type { StageView } from './stages.ts'
import { inOneLine, printable } from './table.ts'

const BAR_CELLS = 12
const MAX_NAME_WIDTH = 24
const COLOURS = { Pending: 'gray', InProgress: 'cyan', Complete: 'green', Failed: 'red' } as const
const URGENCY = { Failed: 0, InProgress: 1, Pending: 2, Complete: 3 } as const

function rowElement(row: StageRow, nameWidth: number): ReactElement {
  const { machine, state, stage, detail, fraction, startedAt, endedAt = Date.now() } = row
  const filled = Math.round((fraction ?? 0) * BAR_CELLS)
  const bar = fraction === undefined ? '' : `${'█'.repeat(filled)}${'░'.repeat(BAR_CELLS - filled)} `
  const elapsed = startedAt === undefined ? '' : formatDuration(Math.floor((endedAt - startedAt) / 1000) * 1000)
  return h(
    Text,
    { key: machine, wrap: 'truncate-end' },
    h(Text, { bold: true }, machine.padEnd(nameWidth)),
    h(Text, { dimColor: true }, ` ${elapsed.padStart(6)}  `),
    h(Text, { color: COLOURS[state] }, stage),
    `  ${bar}${printable(inOneLine(detail))}`,
  )
}

/** Never taller than the terminal, which could not be redrawn; those that need attention come first then. */
function frame(rows: StageRow[], notes: string[]): ReactElement {
  const room = Math.max((process.stderr.rows || 24) - 3, 1)
  const fits = rows.length <= room
  const visible = fits ? rows : rows.toSorted((a, b) => URGENCY[a.state] - URGENCY[b.state]).slice(0, room)
  const nameWidth = Math.min(Math.max(0, ...visible.map(({ machine }) => machine.length)), MAX_NAME_WIDTH)
  const done = rows.filter(({ state }) => state === 'Complete').length
  return h(
    Box,
    { flexDirection: 'column' },
    h(Static<string>, { items: notes, children: (note, index) => h(Text, { key: index }, printable(inOneLine(note))) }),
    ...visible.map((row) => rowElement(row, nameWidth)),
    !fits && h(Text, { dimColor: true }, `and ${rows.length - room} more; ${done} of ${rows.length} done`),
  )
}

export function liveView(): StageView {
  let rows: StageRow[] = []
  let notes: string[] = []
  const app = render(frame(rows, notes), { stdout: process.stderr, patchConsole: false, exitOnCtrlC: false })
  const redraw = (): void => app.rerender(frame(rows, notes))
  const clock = setInterval(redraw, 1000)
  let { columns } = process.stderr
  // Some terminals rewrap what is drawn when they get narrower, and then nobody knows how many lines to erase.
  function onResize(): void {
    if (process.stderr.columns < columns) process.stderr.write('\x1b[2J\x1b[H')
    columns = process.stderr.columns
  }
  process.stderr.prependListener('resize', onResize)
  return {
    show(latest) {
      rows = latest
      redraw()
    },
    print(line) {
      notes = [...notes, line]
      redraw()
    },
    async [Symbol.asyncDispose]() {
      clearInterval(clock)
      process.stderr.off('resize', onResize)
      // The last frame stays on the screen, above the error that gives the causes in full.
      rows = rows.map((row) => (row.isFault ? { ...row, detail: '' } : row))
      redraw()
      const exited = app.waitUntilExit()
      app.unmount()
      await exited
    },
  }
}
