// One bundle per command plus a manifest, so that `--help` imports no command and a command imports only its own needs.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { Plugin, settings } from '@oclif/core'
import { build } from 'esbuild'
import { foldTypes } from './fold-types.js'
import { licencesOf } from './licences.js'

// Bundled CommonJS packages expect these three names.
const commonJsNames = `
import { createRequire as __createRequire } from 'node:module';
const require = __createRequire(import.meta.url);
const __filename = import.meta.filename, __dirname = import.meta.dirname;`

rmSync('dist', { recursive: true, force: true })
rmSync('oclif.manifest.json', { force: true })

const { metafile } = await build({
  entryPoints: [
    'src/main.ts',
    'src/index.ts',
    'src/api/json-schema.ts',
    'src/net/http/sender-thread.ts',
    'src/ui/needs-linux.ts',
    'src/commands/**/*.ts',
  ],
  outbase: 'src',
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  banner: { js: commonJsNames },
  // Native addons cannot be bundled; oclif and ink reach for the other two only when they are being developed.
  external: ['koffi', '@photostructure/sqlite', 'typescript', 'react-devtools-core'],
  define: { 'process.env.NODE_ENV': '"production"' },
  // Most of the Kubernetes client is comments and indentation. Names stay, for stack traces.
  minifyWhitespace: true,
  lineLimit: 120,
  metafile: true,
  logLevel: 'warning',
})

writeFileSync('dist/THIRD-PARTY-LICENSES.txt', licencesOf([...Object.keys(metafile.inputs), ...foldTypes()]))

const { MANIFEST_KINDS, manifestSchema } = await import('../dist/api/json-schema.js')
mkdirSync('dist/schemas')
for (const kind of [...MANIFEST_KINDS, undefined]) {
  const text = JSON.stringify(manifestSchema(kind), null, 2)
  writeFileSync(`dist/schemas/${kind?.toLowerCase() ?? 'manifest'}.json`, `${text}\n`)
}

settings.enableAutoTranspile = false
const plugin = new Plugin({ root: process.cwd(), type: 'core', ignoreManifest: true, errorOnManifestCreate: true })
await plugin.load()
writeFileSync('oclif.manifest.json', JSON.stringify(plugin.manifest))
