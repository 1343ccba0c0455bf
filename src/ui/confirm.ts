import type { Machine } from '../api/machine-schema.ts'
import { InputError, OperatorError } from '../common/errors.ts'
import { someOf } from '../common/some-of.ts'

const NAMES_SHOWN = 10

/** Such as `machines n1, n2 and 30 more`. */
export function machinesInWords(machines: Machine[]): string {
  const names = machines.map(({ metadata }) => metadata.name)
  return `machine${names.length > 1 ? 's' : ''} ${someOf(names, NAMES_SHOWN)}`
}

/** Returns only if the operator agreed, by `--yes` or at a terminal. `action` completes "About to ...". */
export async function confirm(flags: { yes: boolean }, action: string): Promise<void> {
  if (flags.yes) return
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    throw new InputError('needs-confirmation', `refusing to ${action} without confirmation`, { hint: 'add --yes' })
  }
  const { createInterface } = await import('node:readline/promises')
  const terminal = createInterface({ input: process.stdin, output: process.stderr })
  const closed = new Promise<string>((resolve) => terminal.once('close', () => resolve('')))
  const answer = await Promise.race([terminal.question(`About to ${action}. Go on? [y/N] `).catch(() => ''), closed])
  terminal.close()
  if (!/^y(es)?$/i.test(answer.trim())) throw new OperatorError('cancelled', 'cancelled; nothing was changed')
}
