export type SystemCalls = typeof import('./system-calls.ts')

let loading: Promise<SystemCalls | undefined> | undefined

/** For what only saves time. Undefined where the calls cannot be had, and the plain way must do. */
export function loadShortcuts(): Promise<SystemCalls | undefined> {
  const isFit = process.platform === 'linux' && process.arch.endsWith('64')
  return (loading ??= isFit ? import('./system-calls.ts').catch(() => undefined) : Promise.resolve(undefined))
}
