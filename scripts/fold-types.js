// Folds the library's declarations, and those of the bundled packages that they refer to, into one file.
// They are over a thousand files, and the tools that would do this need an API that TypeScript 7 does not have.
import { execFileSync } from 'node:child_process'
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { isBuiltin } from 'node:module'

const EMITTED = 'dist/declarations'
const ENTRY = `${EMITTED}/index.d.ts`
/** The user's compiler and `@types/node` supply these. */
const SUPPLIED = /node_modules\/(?:@typescript|typescript|@types\/node|undici-types)\//
const SPECIFIER = /(?<=\bfrom |\bimport\(|\brequire\(|^import )(['"])([^'"\n]+)\1/gm
const CLIENT = '@kubernetes/client-node'

const { name, version } = JSON.parse(readFileSync('package.json', 'utf8'))

/** With the version, since one program may hold two releases. */
const moduleOf = (file) => `${name}@${version}/${file.replace(/^dist\/declarations\/|^node_modules\/|\.ts$/g, '')}`

function tsc(...args) {
  return execFileSync('node_modules/.bin/tsc', args, { encoding: 'utf8', maxBuffer: Infinity })
}

/** Each file that the entry reaches, with the file that the compiler takes each of its imports to mean. */
function resolveImports() {
  const report = tsc('--ignoreConfig', '--explainFiles', '--listFilesOnly', '--module', 'nodenext', ENTRY)
  const entries = report.trim().split(/\n(?=\S)/)
  const fileOf = (entry) => entry.split('\n')[0]
  const imports = new Map(entries.map((entry) => [fileOf(entry), new Map()]))
  for (const entry of entries.filter((one) => !SUPPLIED.test(fileOf(one)))) {
    for (const [, specifier, importer] of entry.matchAll(/Imported via ['"](.+?)['"] from file '(.+?)'/g)) {
      imports.get(importer).set(specifier, fileOf(entry))
    }
  }
  return new Map([...imports].filter(([file]) => !SUPPLIED.test(file)))
}

function withImportsRenamed(file, targets) {
  return readFileSync(file, 'utf8').replace(SPECIFIER, (written, _quote, specifier) =>
    targets.has(specifier) && !isBuiltin(specifier) && specifier !== CLIENT
      ? `'${moduleOf(targets.get(specifier))}'`
      : written,
  )
}

function asModule(file, targets) {
  // Other packages' comments are two thirds of the whole.
  const isKept = (comment) => file.startsWith(EMITTED) || comment.includes('@ts-')
  const body = withImportsRenamed(file, targets)
    .replace(/^ *\/\*\*.*?\*\/\n?/gms, (comment) => (isKept(comment) ? comment : ''))
    .replace(/^(\s*(?:export )?)declare /gm, '$1')
    .replace(/^(?:export as namespace |\/\/\/ <reference |\/\/# sourceMappingURL).*/gm, '')
    // CommonJS exports work here but draw a complaint, and the client's types need those of ws, which it lacks.
    .replace(/^export =|^import .*require\('ws'\)/gm, '// @ts-ignore\n$&')
  return `declare module '${moduleOf(file)}' {\n${body}\n}\n`
}

/** Writes dist/types, and gives the files that went into it. */
export function foldTypes() {
  tsc('--project', 'tsconfig.build.json')
  const imports = resolveImports()
  const client = [...imports.values()].find((targets) => targets.has(CLIENT)).get(CLIENT)
  const parts = [
    '/// <reference types="node" />\n',
    // A pattern yields to an installed package, so `kube.config` fits the classes of the user's own client.
    `declare module '${CLIENT}*' {\nexport * from '${moduleOf(client)}'\n}\n`,
    ...[...imports].filter(([file]) => file !== ENTRY).map(([file, targets]) => asModule(file, targets)),
  ]
  mkdirSync('dist/types')
  writeFileSync('dist/types/modules.d.ts', parts.join(''))
  const entry = withImportsRenamed(ENTRY, imports.get(ENTRY))
  writeFileSync('dist/types/index.d.ts', `/// <reference path="./modules.d.ts" />\n${entry}`)
  rmSync(EMITTED, { recursive: true })
  return [...imports.keys()]
}
