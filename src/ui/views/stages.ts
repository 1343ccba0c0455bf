import type { StageRow } from './stage-rows.ts'
import { printable } from './table.ts'

export interface StageView extends AsyncDisposable {
  show(rows: StageRow[]): void
  /** A line that stays. */
  print(line: string): void
}

const DETAIL_EVERY_MS = 10_000

/** A line whenever a machine's stage changes, and now and then one about its progress. */
function plainView(): StageView {
  const shown = new Map<string, { stage: string; detail: string; at: number }>()
  const print = (line: string): void => void process.stderr.write(`${printable(line)}\n`)
  return {
    print,
    show(rows) {
      for (const { machine, stage, detail } of rows) {
        const last = shown.get(machine)
        const hasNews =
          detail !== '' && detail !== last?.detail && (!last?.detail || Date.now() - last.at >= DETAIL_EVERY_MS)
        if (last?.stage === stage && !hasNews) continue
        shown.set(machine, { stage, detail, at: Date.now() })
        print([machine, stage, detail].filter(Boolean).join(': '))
      }
    },
    [Symbol.asyncDispose]: async () => {},
  }
}

/** ink draws only its last frame when CI is set, and keeps clearing a terminal that has no size. */
export function isLiveTerminal({ isTTY, rows, columns }: NodeJS.WriteStream): boolean {
  const { CI = '0', CONTINUOUS_INTEGRATION = '0', TERM } = process.env
  const isCi = [CI, CONTINUOUS_INTEGRATION].some((value) => value !== '0' && value !== 'false')
  return isTTY && rows > 0 && columns > 0 && TERM !== 'dumb' && !isCi
}

/** Live on a terminal, and plain lines elsewhere. */
export async function openStageView(): Promise<StageView> {
  return isLiveTerminal(process.stderr) ? (await import('./live-stages.ts')).liveView() : plainView()
}
