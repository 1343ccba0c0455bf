// What scripts, programs and clusters rely on. Today's code may add to it, and never take away.
import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { customResourceDefinitions } from '../../../src/store/kubernetes/crds.ts'
import { mustRun } from '../../support/process.ts'
import { declaredNames } from '../../support/release-rack.ts'
import { recorded } from '../../support/release.ts'

const ROOT = fileURLToPath(new URL('../../..', import.meta.url))
const { commands } = JSON.parse(readFileSync(`${ROOT}/oclif.manifest.json`, 'utf8'))

/** A list may grow, and what was required may become optional. */
function expectKept({ required, options, aliases = [], multiple, allowNo, ...fixed }, today) {
  expect(today).toMatchObject({ ...fixed, ...(multiple && { multiple }), ...(allowNo && { allowNo }) })
  expect(today.aliases ?? []).toEqual(expect.arrayContaining(aliases))
  if (today.options) expect(today.options).toEqual(expect.arrayContaining(options ?? ['any value']))
  if (today.required) expect({ name: today.name, required }).toEqual({ name: today.name, required: true })
}

test.each(Object.entries<any>(recorded('commands.json')))('%s takes all that it took', (id, released) => {
  expect(Object.keys(commands)).toContain(id)
  const today = commands[id]
  expect(today.aliases).toEqual(expect.arrayContaining(released.aliases))
  if (released.strict === false) expect(today.strict).toBe(false)
  const args = Object.values<any>(today.args)
  for (const [position, arg] of released.args.entries()) expectKept(arg, args[position] ?? {})
  for (const flag of released.flags) expectKept(flag, today.flags[flag.name] ?? {})
  const addedFlags = Object.values<any>(today.flags).filter(({ name }) => !released.flags.some((f) => f.name === name))
  expect([...args.slice(released.args.length), ...addedFlags].filter(({ required }) => required)).toEqual([])
})

test('the library exports every value that it did', async () => {
  const script = "console.log(Object.keys(await import('metalman')).join())"
  const names = await mustRun(process.execPath, ['--input-type=module', '--eval', script], { cwd: ROOT })
  expect(names.trim().split(',')).toEqual(expect.arrayContaining(recorded('exports.json').values))
})

test('the library declares every type and value that it did', () => {
  const names = declaredNames(readFileSync(`${ROOT}/dist/types/index.d.ts`, 'utf8'))
  expect(recorded('exports.json').declared.filter((name) => !names.includes(name))).toEqual([])
})

/** Where today's schema would refuse or prune something that the released one stored. */
function narrowings(old, today, path) {
  if (!today) return [`${path} is gone`]
  const keeps = {
    required: (names) => names.every((name) => old.required?.includes(name)),
    enum: (values) => old.enum?.every((value) => values.includes(value)),
    ...Object.fromEntries(['type', 'pattern', 'format'].map((key) => [key, (value) => value === old[key]])),
    ...Object.fromEntries(['maximum', 'maxLength', 'maxItems'].map((key) => [key, (limit) => limit >= old[key]])),
    ...Object.fromEntries(['minimum', 'minLength', 'minItems'].map((key) => [key, (limit) => limit <= old[key]])),
  }
  const allowances = ['nullable', 'x-kubernetes-preserve-unknown-fields', 'x-kubernetes-int-or-string']
  const changed = [
    ...Object.keys(keeps).filter((key) => today[key] !== undefined && !keeps[key](today[key])),
    ...allowances.filter((key) => old[key] && !today[key]),
  ]
  return [
    ...changed.map((key) => `${path} has a stricter ${key}`),
    ...Object.keys(old.properties ?? {}).flatMap((name) =>
      narrowings(old.properties[name], today.properties?.[name], `${path}.${name}`),
    ),
    ...['items', 'additionalProperties'].flatMap((key) =>
      old[key] ? narrowings(old[key], today[key], `${path}[]`) : [],
    ),
  ]
}

test.each(Object.entries<any>(recorded('crds.json')))('the CRD %s accepts every field that it did', (name, old) => {
  const { spec }: any = customResourceDefinitions().find(({ metadata }) => metadata?.name === name) ?? {}
  const { shortNames = [], categories = [], ...names } = old.names
  expect(spec).toMatchObject({ group: old.group, scope: old.scope, names })
  expect(spec.names.shortNames ?? []).toEqual(expect.arrayContaining(shortNames))
  expect(spec.names.categories ?? []).toEqual(expect.arrayContaining(categories))
  for (const version of old.versions) {
    const today = spec.versions.find((each) => each.name === version.name)
    expect(today).toMatchObject({ served: true, ...(version.subresources && { subresources: version.subresources }) })
    expect(narrowings(version.schema.openAPIV3Schema, today.schema.openAPIV3Schema, names.kind)).toEqual([])
  }
})
