import { plainView } from './plain-stages.ts'
import type { StageRow } from './stage-rows.ts'

export interface StageView extends AsyncDisposable {
  show(rows: StageRow[]): void
  /** A line that stays. */
  print(line: string): void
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
