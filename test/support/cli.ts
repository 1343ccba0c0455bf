import { spawn } from 'node:child_process'
import { fileURLToPath } from 'node:url'

export const BIN = fileURLToPath(new URL('../../bin/run.js', import.meta.url))

/** Runs a program to its end, and resolves whatever its exit status. */
export function run(program: string, args: string[], { input, ...options }: Record<string, any> = {}) {
  return new Promise<{ status: number | null; stdout: string; stderr: string }>((resolve, reject) => {
    const child = spawn(program, args, { timeout: 120_000, killSignal: 'SIGKILL', ...options })
    const output = { stdout: '', stderr: '' }
    child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text))
    child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text))
    // A program may exit without reading its input.
    child.stdin.on('error', () => {}).end(input)
    child.on('error', reject).on('close', (status) => resolve({ status, ...output }))
  })
}

/** The caller's environment without what would steer metalman, nor extra CAs, which Node is slow to load. */
export function cleanEnvironment(stateDir: string, extra = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(METALMAN_|NODE_EXTRA_CA_CERTS$)/.test(name))
  return { ...Object.fromEntries(inherited), METALMAN_STATE_DIR: stateDir, ...extra }
}

/** The built command line, bound to one state folder. */
export function metalmanIn(stateDir: string) {
  return (args: string[], { env, ...options }: Record<string, any> = {}) =>
    run(process.execPath, [BIN, ...args], { env: cleanEnvironment(stateDir, env), ...options })
}
