import { OperatorError } from '../common/errors.ts'

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const

/** Aborts at the first Ctrl-C or termination request, so that work can end cleanly. A second one ends the process. */
export function interruptSignal(): AbortSignal {
  const controller = new AbortController()
  const onSignal = (name: string): void => {
    for (const signal of SIGNALS) process.off(signal, onSignal)
    controller.abort(new OperatorError('interrupted', `interrupted by ${name}`))
  }
  for (const signal of SIGNALS) process.on(signal, onSignal)
  return controller.signal
}
