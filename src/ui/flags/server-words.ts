import { Parser } from '@oclif/core'
import { InputError } from '../../common/errors.ts'
import type { ServerSettings } from '../../server/settings.ts'
import { serverFlags, serverSettingsFrom } from './server.ts'

/** Checks flags that a `serve-pxe` will get somewhere else, where this shell's variables do not count. */
export async function settingsOfWords(words: string[], reserved: string[]): Promise<ServerSettings> {
  const withoutVariables = Object.entries(serverFlags).map(([name, flag]) => [name, { ...flag, env: undefined }])
  const { flags } = await Parser.parse(words, { flags: Object.fromEntries(withoutVariables) as typeof serverFlags })
  const taken = reserved.find((name) => Reflect.get(flags, name) !== undefined)
  if (taken === undefined) return serverSettingsFrom(flags)
  throw new InputError('bad-flag', `--${taken} cannot follow "--", since this command sets it`)
}
