// The values of a new Secret. None is an argument, where `ps` and a CI log would show it.
import { basename } from 'node:path'
import { Flags, type Interfaces } from '@oclif/core'
import { quoted } from '../../api/names.ts'
import { InputError } from '../../common/errors.ts'
import { readBytes, sourceName } from '../../common/read-text.ts'
import { userVariable } from '../../common/user-files.ts'

const MAX_KEYS = 256
const MAX_VALUE_BYTES = 2 ** 20

export const secretValueFlags = {
  'from-file': Flags.string({
    description: "A file's bytes, by default under the file's name (repeatable)",
    helpValue: '[KEY=]FILE',
    multiple: true,
    multipleNonGreedy: true,
  }),
  'from-env': Flags.string({
    description: 'The value of an environment variable, named without "$" (repeatable)',
    helpValue: 'KEY=VARIABLE',
    multiple: true,
    multipleNonGreedy: true,
  }),
  'from-stdin': Flags.string({ description: 'The bytes of standard input, under this key', helpValue: 'KEY' }),
}

type ValueFlags = Partial<Interfaces.InferredFlags<typeof secretValueFlags>>
type Source = { key: string; path: string } | { key: string; variable: string }

function badUsage(message: string, hint: string): InputError {
  return new InputError('bad-usage', message, { hint })
}

function fileSource(text: string): Source {
  const [, key, path = text] = /^([^=/]*)=(.*)$/s.exec(text) ?? []
  if (path === '' || (path === '-' && !key))
    throw badUsage(`--from-file ${quoted(text)} is incomplete`, 'write KEY=FILE')
  return { key: key ?? basename(path), path }
}

/** No error quotes what should be a variable's name: after a stray `$` it is the value. */
function variableSource(text: string): Source {
  const [, key, variable] = /^([\w.-]+)=([a-z_]\w*)$/is.exec(text) ?? []
  if (key && variable) return { key, variable }
  throw badUsage('--from-env takes KEY=VARIABLE', 'name the variable without "$", as in password=BMC_PASSWORD')
}

function sourcesOf({ 'from-file': files = [], 'from-env': variables = [], 'from-stdin': piped }: ValueFlags): Source[] {
  const sources = [...files.map(fileSource), ...variables.map(variableSource)]
  if (piped !== undefined) sources.push({ key: piped, path: '-' })
  if (sources.length === 0) throw badUsage('the secret has no value', 'give --from-file, --from-env or --from-stdin')
  if (sources.length > MAX_KEYS) throw badUsage(`the secret has more than ${MAX_KEYS} keys`, 'make several secrets')
  const twice = sources.find(({ key }, index) => sources.findIndex((other) => other.key === key) < index)
  if (twice) throw badUsage(`the key ${quoted(twice.key)} is given twice`, 'give each value a key of its own')
  if (sources.filter((source) => 'path' in source && source.path === '-').length > 1)
    throw badUsage('only one flag can read standard input', 'give the others as files')
  return sources
}

/** An empty value is refused, since that is what a CI job gets for a secret that it may not read. */
async function valueOf(source: Source): Promise<Buffer> {
  const key = quoted(source.key)
  if ('variable' in source) {
    const value = userVariable(source.variable)
    if (value) return Buffer.from(value)
    const fault = `the environment variable for the key ${key} is ${value === undefined ? 'not set' : 'empty'}`
    throw badUsage(fault, 'export it, and name it without "$"')
  }
  if (source.path === '-' && process.stdin.isTTY)
    throw badUsage('a terminal would show the value', 'pipe it in: printf %s "$PASSWORD" | metalman ...')
  const bytes = await readBytes(source.path, MAX_VALUE_BYTES)
  if (bytes.length > 0) return bytes
  throw badUsage(`${sourceName(source.path)} is empty, so the key ${key} has no value`, 'check what writes it')
}

/** By key, byte for byte. */
export async function readSecretValues(flags: ValueFlags): Promise<Map<string, Buffer>> {
  const values = new Map<string, Buffer>()
  for (const source of sourcesOf(flags)) values.set(source.key, await valueOf(source))
  return values
}
