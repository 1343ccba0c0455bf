import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { Flags } from '@oclif/core'
import { parseDuration } from '../common/duration.ts'

export const stateFlags = {
  'state-dir': Flags.string({
    description: 'Folder of the local store (default: ~/.local/state/metalman)',
    env: 'METALMAN_STATE_DIR',
    helpValue: 'DIR',
    helpGroup: 'GLOBAL',
  }),
  store: Flags.option({ options: ['local'] as const })({
    description: 'Where state is kept',
    default: 'local',
    env: 'METALMAN_STORE',
    helpGroup: 'GLOBAL',
  }),
}

export const cacheFlags = {
  'cache-dir': Flags.string({
    description: 'Folder of the image cache (default: "cache" in the state folder)',
    env: 'METALMAN_CACHE_DIR',
    helpValue: 'DIR',
    helpGroup: 'GLOBAL',
  }),
}

export const dryRunFlag = { 'dry-run': Flags.boolean({ description: 'Show what would change, and change nothing' }) }

export const yesFlag = { yes: Flags.boolean({ char: 'y', description: 'Do not ask for confirmation' }) }

/** A Go duration, parsed to milliseconds. */
export const durationFlag = Flags.custom<number>({
  helpValue: 'DURATION',
  parse: (text: string): Promise<number> => Promise.resolve(parseDuration(text)),
})

export function stateDirOf(flags: { 'state-dir'?: string }): string {
  return flags['state-dir'] ? resolve(flags['state-dir']) : defaultStateDir()
}

export function cacheDirOf(flags: { 'state-dir'?: string; 'cache-dir'?: string }): string {
  return flags['cache-dir'] ? resolve(flags['cache-dir']) : join(stateDirOf(flags), 'cache')
}

function defaultStateDir(): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'metalman')
}
