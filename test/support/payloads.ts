import { metalmanIn } from './cli.ts'
import { tempDir } from './files.ts'
import { readPointer } from './https.ts'

export const butaneFile = (path: string, contents: string) =>
  `variant: fcos\nversion: 1.4.0\nstorage:\n  files:\n    - path: ${path}\n      contents: {${contents}}\n`

export function machineConfig(name: string, files: Record<string, string>) {
  const entries = Object.entries(files).map(([path, text]) => ({ path, contents: { source: `data:,${text}` } }))
  return JSON.stringify({
    apiVersion: 'machineconfiguration.openshift.io/v1',
    kind: 'MachineConfig',
    metadata: { name, labels: { 'machineconfiguration.openshift.io/role': 'worker' } },
    spec: { config: { ignition: { version: '3.2.0' }, storage: { files: entries } } },
  })
}

/** A folder with these files and a store of its own, and the command line run in it. */
export async function publisher(files: Record<string, string | Uint8Array>) {
  const dir = await tempDir(files)
  const stateDir = dir.join('state')
  const ignition = (...args: string[]) => metalmanIn(stateDir)(['ignition', ...args], { cwd: dir.path })
  async function publish(...args: string[]) {
    const { status, stdout, stderr } = await ignition('publish', ...args)
    if (status !== 0) throw new Error(`publish ended with ${status}: ${stderr}`)
    return { pointer: readPointer(stdout), stdout, stderr }
  }
  const list = async () => JSON.parse((await ignition('list', '--json')).stdout)
  return { ...dir, stateDir, ignition, publish, list }
}
