import { spawn } from 'node:child_process'
import { run } from './cli.ts'
import { until } from './wait.ts'

const STOP_GRACE_MS = 10_000

/** Runs a program that must succeed, and gives its standard output. */
export async function mustRun(program: string, args: string[], options: Record<string, any> = {}) {
  const { status, stdout, stderr } = await run(program, args, options)
  if (status !== 0) throw new Error(`${[program, ...args].join(' ')} ended with ${status}:\n${stdout}${stderr}`)
  return stdout
}

/** Starts a long-running program. `output` is both streams, in the order of arrival. */
export function start(program: string, args: string[], options: Record<string, any> = {}) {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options })
  const captured = { stdout: '', stderr: '', output: '' }
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream]?.setEncoding('utf8').on('data', (text) => {
      captured[stream] += text
      captured.output += text
    })
  }
  child.on('error', (error) => (captured.output += `${error.message}\n`))

  let running = true
  const exited = new Promise<{ status: number | null; signal: string | null }>((resolve) => {
    child.on('close', (status, signal) => {
      running = false
      resolve({ status, signal })
    })
  })

  /** Resolves to the first match in the output; fails, showing the output, once the program ends or time is up. */
  async function waitFor(pattern: RegExp | string, timeoutMs?: number) {
    const context = () => `${pattern} from ${[program, ...args].join(' ')}, which printed:\n${captured.output}`
    const probe = (): string[] | null => {
      const { output } = captured
      const match = typeof pattern === 'string' ? (output.includes(pattern) ? [pattern] : null) : output.match(pattern)
      if (!match && !running) throw new Error(`the program ended before ${context()}`)
      return match
    }
    return (await until(context, probe, timeoutMs))!
  }

  /** Signals the program, kills it if it lingers, and tells how it ended. */
  async function stop(signal: NodeJS.Signals = 'SIGTERM') {
    child.kill(signal)
    const timer = setTimeout(() => child.kill('SIGKILL'), STOP_GRACE_MS)
    return exited.finally(() => clearTimeout(timer))
  }

  return {
    pid: child.pid!,
    stdin: child.stdin!,
    exited,
    stdout: () => captured.stdout,
    stderr: () => captured.stderr,
    output: () => captured.output,
    isRunning: () => running,
    waitFor,
    stop,
    async [Symbol.asyncDispose]() {
      await stop()
    },
  }
}

export type Started = ReturnType<typeof start>
