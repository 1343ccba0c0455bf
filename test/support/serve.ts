import { BIN, cleanEnvironment } from './cli.ts'
import type { Namespace } from './netns.ts'
import { start } from './process.ts'
import { until } from './wait.ts'

type Options = {
  stateDir: string
  args?: string[]
  namespace?: Pick<Namespace, 'start'>
  env?: Record<string, string>
  /** The program and its first arguments, to run an installed copy in place of the checkout. */
  command?: string[]
}

/** Loopback and free ports, for each setting that the test has not chosen itself. */
function loopbackFlags(args: string[]) {
  const ports = ['dhcp', 'tftp', 'http', 'https', 'health'].map((service) => [`--${service}-port`, '0'])
  const chosen = new Set(args.map((arg) => arg.split('=')[0]))
  return [['--bind-address', '127.0.0.1'], ...ports].filter(([flag]) => !chosen.has(flag)).flat()
}

/** Starts `serve-pxe` and waits until it is ready. Outside a namespace it listens on loopback only. */
export async function startServePxe({ stateDir, args = [], namespace, env, command }: Options) {
  const [program, ...prefix] = command ?? [process.execPath, BIN]
  const flags = ['--json', ...(namespace ? [] : loopbackFlags(args)), ...args]
  const launch = namespace?.start ?? start
  const child = launch(program!, [...prefix, 'serve-pxe', ...flags], { env: cleanEnvironment(stateDir, env) })
  try {
    await child.waitFor(/^ready$|"type":"ready"/m, 60_000)
    await until('the JSON summary of serve-pxe', () => child.stdout().endsWith('}\n'))
    const summary = JSON.parse(child.stdout())
    const ports: Record<string, number> = {}
    for (const [name, service] of Object.entries<any>(summary.services)) ports[name] = service?.port
    return {
      ...child,
      summary,
      ports,
      log: child.stderr,
      /** The log so far, of a server started with `--log-format json`. */
      events: (): any[] => (child.stderr().match(/^\{.*\}$/gm) ?? []).map((line) => JSON.parse(line)),
    }
  } catch (error) {
    await child.stop()
    throw error
  }
}
