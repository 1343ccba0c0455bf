import { InputError, OperatorError } from '../common/errors.ts'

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
