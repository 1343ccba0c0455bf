import type { ServerSummary } from '../../server/settings.ts'

/** Settings, then one line per service, then the line `ready` that scripts wait for. */
export function formatServerSummary(
  format: 'text' | 'json',
  summary: ServerSummary,
  settings: Record<string, string | undefined>,
): string {
  if (format === 'json') {
    return JSON.stringify({
      time: new Date(),
      service: 'server',
      type: 'ready',
      level: 'info',
      message: 'ready',
      ...summary,
    })
  }
  const rows = {
    site: summary.site,
    role: summary.leader ? 'leader' : 'standby',
    machines: String(summary.machines),
    'serve URL': summary.serveUrl,
    'HTTPS URL': summary.httpsUrl,
    ...settings,
  }
  const services = Object.entries(summary.services).toSorted(([first], [second]) => first.localeCompare(second))
  return [
    ...Object.entries(rows).map(([name, value]) => `${name.padEnd(18)}${value || '-'}`),
    '',
    ...services.map(([name, { address, port, detail = '' }]) =>
      `${name.padEnd(8)}${`${address}:${port}`.padEnd(23)}${detail}`.trimEnd(),
    ),
    'ready',
  ].join('\n')
}
