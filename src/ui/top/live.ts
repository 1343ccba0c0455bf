import { once } from 'node:events'
import { Box, type Key, render, Text, useInput } from 'ink'
import { createElement as h, type ReactElement } from 'react'
import { describeError } from '../../common/errors.ts'
import { explainMachine } from '../../diagnosis/explain.ts'
import type { Store } from '../../store/store.ts'
import type { TopModel } from './model.ts'
import type { PowerReadings } from './power.ts'
import type { Line } from './screen.ts'

const TICK_MS = 1000
const OTHER_SCREEN = { enter: '\x1b[?1049h\x1b[H', leave: '\x1b[?1049l' }
const STYLES = {
  heading: { bold: true },
  selected: { inverse: true },
  attention: { color: 'red' },
  dim: { dimColor: true },
}

function Screen({
  lines,
  height,
  onKey,
}: {
  lines: Line[]
  height: number
  onKey: (input: string, key: Key) => void
}): ReactElement {
  useInput(onKey)
  const texts = lines.map(({ text, style }, key) =>
    h(Text, { key, wrap: 'truncate-end', ...(style && STYLES[style]) }, text || ' '),
  )
  const footer = texts.pop()
  return h(Box, { flexDirection: 'column', height }, ...texts.slice(0, height - 1), h(Box, { flexGrow: 1 }), footer)
}

/** Runs until `q` or the signal, and leaves the terminal as it was. */
export async function showLive(
  store: Store,
  model: TopModel,
  power: PowerReadings | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { stdout } = process
  const quit = new AbortController()
  let reading: Promise<void> | undefined

  function frame(): ReactElement {
    // ink ends with a line break, which on the last row would scroll.
    const size = { columns: stdout.columns, rows: Math.max(2, stdout.rows - 1) }
    return h(Screen, { lines: model.draw(size, power?.states ?? new Map()), height: size.rows, onKey })
  }
  const draw = (): void => (quit.signal.aborted ? undefined : app.rerender(frame()))

  async function readTimeline(): Promise<void> {
    const { opened } = model
    const machine = opened && model.machines.get(opened.name)
    if (!machine) model.opened = undefined
    else opened.explanation = await explainMachine(store, machine).catch(() => opened.explanation)
  }

  function tick(): void {
    draw()
    if (model.opened)
      reading ??= readTimeline()
        .then(draw)
        .finally(() => (reading = undefined))
    const machines = model.visible.flatMap(({ name }) => model.machines.get(name) ?? [])
    power?.refresh(machines).catch((error: unknown) => (model.problem = describeError(error)))
  }

  function onKey(input: string, key: Key): void {
    if (model.press(input, key)) tick()
    else quit.abort()
  }

  function onResize(): void {
    app.clear()
    stdout.write('\x1b[2J\x1b[H')
    draw()
  }

  stdout.write(OTHER_SCREEN.enter)
  const app = render(frame(), { patchConsole: false, exitOnCtrlC: false })
  const timer = setInterval(tick, TICK_MS)
  stdout.on('resize', onResize)
  try {
    tick()
    if (!signal.aborted) await once(AbortSignal.any([signal, quit.signal]), 'abort')
  } finally {
    quit.abort()
    clearInterval(timer)
    stdout.off('resize', onResize)
    const exited = app.waitUntilExit()
    app.unmount()
    await exited
    stdout.write(OTHER_SCREEN.leave)
    await reading
  }
}
