// `npm run demo [-- IMAGE [FLAGS OF lab up]]`: installs a virtual machine with the ordinary commands.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { homedir, tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { describeError, OperatorError } from '../src/common/errors.ts'
import { labFiles } from '../src/lab/record.ts'
import { interruptSignal } from '../src/ui/signals.ts'
import { BIN, run } from '../test/support/cli.ts'
import { tinyDiskImage } from '../test/support/disk-images.ts'

const TAIL_LINES = 12
/** What the tiny image is made with, by Debian package. */
const IMAGE_TOOLS = {
  apt: 'apt-get',
  cpio: 'cpio',
  'debian-archive-keyring': '/usr/share/keyrings/debian-archive-keyring.gpg',
  dosfstools: 'mkfs.vfat',
  fdisk: 'sfdisk',
  'grub-pc-bin': '/usr/lib/grub/i386-pc/boot.img',
  kmod: 'depmod',
  mtools: 'mcopy',
  'xz-utils': 'xz',
}

const words = process.argv.slice(2)
const chosenImage = words[0]?.startsWith('-') ? undefined : words.shift()
// The live systems of Flatcar and Fedora CoreOS unpack themselves into memory.
const memory = /^(?:fcos|flatcar):/.test(chosenImage ?? '') && !words.includes('--memory') ? ['--memory', '4G'] : []
const upArguments = ['lab', 'up', ...memory, ...words]

// npm starts scripts in the checkout, but an image's path is meant from where the user is.
process.chdir(process.env.INIT_CWD ?? '.')
const interrupted = interruptSignal()
// A second Ctrl-C must not cut the tidying up short.
process.on('SIGINT', () => {})
const stateDir = await mkdtemp(join(tmpdir(), 'metalman-demo-'))
process.env.METALMAN_STATE_DIR = stateDir
process.env.METALMAN_CACHE_DIR ||= join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'metalman-demo')

function announce(comment: string, command: string): void {
  const line = `$ metalman ${command}`
  console.log(`\n# ${comment}\n${process.stdout.isTTY ? `\x1b[1m${line}\x1b[0m` : line}`)
}

/** Runs a command in full view. One that `tidiesUp` runs whatever has happened, and out of Ctrl-C's reach. */
async function show(comment: string, args: string[], { tidiesUp = false } = {}): Promise<void> {
  if (!tidiesUp) interrupted.throwIfAborted()
  announce(comment, args.join(' '))
  const child = spawn(process.execPath, [BIN, ...args], { stdio: ['ignore', 'inherit', 'inherit'], detached: tidiesUp })
  const stop = (): void => void child.kill()
  if (!tidiesUp) interrupted.addEventListener('abort', stop)
  const [status] = await once(child, 'close')
  interrupted.removeEventListener('abort', stop)
  if (status !== 0) throw new OperatorError('demo-failed', `"metalman ${args.slice(0, 2).join(' ')}" did not succeed`)
}

function printTail(text: string): void {
  console.log(text.split('\n').filter(Boolean).slice(-TAIL_LINES).join('\n'))
}

async function showConsole(): Promise<void> {
  announce("What the machine's serial console says", `lab console lab-1 | grep . | tail -n ${TAIL_LINES}`)
  const { stdout, stderr } = await run(process.execPath, [BIN, 'lab', 'console', 'lab-1'])
  printTail(stdout + stderr)
}

async function install(image: string): Promise<void> {
  const args = ['machine', 'repave', 'lab-1', '--image', image, '--yes', '--wait']
  try {
    await show('Power it on, netboot the installer, write the disk and boot from it', args)
  } catch (error) {
    // The log goes with the lab.
    console.log("\n# The end of the server's log")
    printTail(await readFile(labFiles(stateDir).serverLog, 'utf8').catch(describeError))
    throw error
  } finally {
    await showConsole()
  }
}

function tinyImage(): Promise<string> {
  const folders = ['/', '/usr/sbin', '/sbin', ...(process.env.PATH ?? '').split(delimiter)]
  const missing = Object.entries(IMAGE_TOOLS).filter(([, file]) => !folders.some((dir) => existsSync(join(dir, file))))
  if (missing.length > 0) {
    const packages = missing.map(([name]) => name).join(' ')
    throw new OperatorError('demo-requirements', `making the tiny image takes these Debian packages: ${packages}`, {
      hint: 'install them, or name another image: npm run demo -- debian:13',
    })
  }
  console.log('# Making a tiny disk image from Debian packages, unless an earlier run has')
  return tinyDiskImage()
}

async function demonstrate(): Promise<void> {
  // Names what is missing before anything slow begins.
  const accelerator = words.includes('--accelerator') ? [] : ['--accelerator', 'tcg']
  const trial = await run(process.execPath, [BIN, ...upArguments, ...accelerator, '--dry-run'])
  if (trial.status !== 0) throw new OperatorError('demo-requirements', trial.stderr.replace(/^error: /, '').trim())
  const image = chosenImage ?? (await tinyImage())
  console.log(`# To look around from another terminal: export METALMAN_STATE_DIR=${stateDir}`)
  try {
    await show('A virtual rack: a machine with a blank disk behind a Redfish BMC, and a server for it', upArguments)
    await show('Ask the BMC what the machine is', ['machine', 'inspect', 'lab-1'])
    await install(image)
    await show('The machine now runs its own system', ['machine', 'list'])
  } finally {
    await show('Remove the rack', ['lab', 'down'], { tidiesUp: true })
  }
}

try {
  await demonstrate()
} catch (error) {
  console.error(`error: ${describeError(interrupted.aborted ? interrupted.reason : error)}`)
  process.exitCode = 1
}
// If the lab could not be removed, its record is still needed.
if (existsSync(labFiles(stateDir).dir)) console.error(`run "metalman lab down --state-dir ${stateDir}"`)
else await rm(stateDir, { recursive: true })
