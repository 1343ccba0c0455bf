import type { MachineLogs, TimelineEntry } from '../../api/timeline.ts'
import type { Explanation } from '../../diagnosis/explain.ts'
import type { Verdict } from '../../diagnosis/verdict.ts'
import { inOneLine, printable } from './table.ts'

export function verdictLines({ cause, observed, guess, advice }: Partial<Verdict>): string[] {
  const rows = { cause: cause === 'none' ? 'nothing is known to be wrong' : cause, seen: observed, guess, next: advice }
  return Object.entries(rows).flatMap(([label, text]) =>
    (text?.split('\n') ?? []).map((line, index) => `${(index === 0 ? `${label}:` : '').padEnd(7)}${printable(line)}`),
  )
}

/** In UTC, like the server's log, with a line for each new day. */
export function timelineLines(timeline: TimelineEntry[]): string[] {
  return timeline.flatMap(({ at, service, level, message, count }, index) => {
    const day = at.slice(0, 10)
    const mark = level === 'warn' || level === 'error' ? '!' : ' '
    const times = count ? ` (${count} times)` : ''
    const line = `${at.slice(11, 19)} ${mark} ${service.padEnd(10)} ${printable(inOneLine(message))}${times}`
    return timeline[index - 1]?.at.startsWith(day) ? line : [`${day} (UTC)`, line]
  })
}

const LOG_LINES_SHOWN = 15

function logLines(title: string, log: MachineLogs['console']): string[] {
  const lines = log?.text.split('\n').filter((line) => line.trim()) ?? []
  if (lines.length === 0) return []
  return [`${title}, until ${log?.at}:`, ...lines.slice(-LOG_LINES_SHOWN).map((line) => `  ${printable(line)}`)]
}

export function formatDiagnosis({ timeline, logs, verdict }: Explanation): string {
  const shown = verdict.cause === 'none' ? undefined : logs
  const parts = [
    timelineLines(timeline),
    logLines('its console', shown?.console),
    logLines("the installer's log", shown?.installer),
    verdictLines(verdict),
  ]
  return parts.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n')
}
