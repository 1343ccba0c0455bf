// Brings a checkout up to date using nothing but Node: installs the locked packages and builds, each only if stale.
import { spawnSync } from 'node:child_process'
import { existsSync, readdirSync, readFileSync, realpathSync, statSync, writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'

process.chdir(fileURLToPath(new URL('..', import.meta.url)))

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'))

function packagesAreInstalled() {
  return Object.entries(readJson('package-lock.json').packages).every(([path, { version, optional }]) => {
    const manifest = `${path}/package.json`
    return path === '' || optional || (existsSync(manifest) && readJson(manifest).version === version)
  })
}

function buildIsCurrent() {
  if (!existsSync('dist/main.js') || !existsSync('oclif.manifest.json')) return false
  const builtAt = statSync('oclif.manifest.json').mtimeMs
  const within = (folder) => [folder, ...readdirSync(folder, { recursive: true }).map((path) => `${folder}/${path}`)]
  const inputs = ['package.json', 'package-lock.json', ...within('scripts'), ...within('src')]
  return inputs.every((path) => statSync(path).mtimeMs <= builtAt)
}

/** npm makes one to build the package, when it installs from a git URL. */
const isTemporaryClone = Boolean(process.env._PACOTE_NO_PREPARE_)

// `npm install --global GIT_URL` links the prefix to a temporary clone, deletes the clone, and fails obscurely.
function isLinkedFromTemporaryClone() {
  const installed = `${process.env.npm_config_global_prefix}/lib/node_modules/metalman`
  return isTemporaryClone && existsSync(installed) && realpathSync(installed) === process.cwd()
}

if (isLinkedFromTemporaryClone()) {
  console.error('npm cannot install metalman globally from a git URL this way: add --install-links to the command')
  process.exit(1)
}

// Standard output belongs to the command that follows, such as `npm pack --json`.
function run(program, ...args) {
  if (spawnSync(program, args, { stdio: ['ignore', 2, 2] }).status === 0) return
  console.error(`error: "${[program, ...args].join(' ')}" failed; mend that, and run "npm ci" as the checkout's owner`)
  process.exit(1)
}

// A global install from a git URL passes its own settings down; the flags keep this install in the checkout.
// It also replaces the package's folder, which fails while npm is unpacking large dependencies into it. npm unpacks a
// package that has bundleDependencies before all others, which is the only reason that package.json names one.
const HERE = ['--global=false', '--prefix=.', '--include=dev', '--ignore-scripts']
// After a pull, adding the few packages that changed is much quicker than starting over.
const INSTALL = existsSync('node_modules') ? ['install', '--no-save'] : ['ci']
const TEST_TOOLS = /jest|^@swc\/|^oxlint|^(?:prettier|fast-check|tftp|tsx)$/

/** They are over half of the packages, and npm has no flag that leaves out only some. */
function installWithoutTestTools() {
  const original = readFileSync('package.json')
  const manifest = JSON.parse(original)
  const needed = Object.entries(manifest.devDependencies).filter(([name]) => !TEST_TOOLS.test(name))
  writeFileSync('package.json', JSON.stringify({ ...manifest, devDependencies: Object.fromEntries(needed) }))
  run('npm', ...INSTALL, ...HERE)
  writeFileSync('package.json', original)
}

// Packing needs only the build, and npm prepares a temporary clone twice.
if (process.env.npm_lifecycle_event === 'prepare' && buildIsCurrent()) process.exit(0)
if (!packagesAreInstalled()) {
  if (isTemporaryClone) installWithoutTestTools()
  else run('npm', ...INSTALL, ...HERE)
}
if (!buildIsCurrent()) run(process.execPath, 'scripts/build.js')
