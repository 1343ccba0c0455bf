import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { run } from './cli.ts'
import { tempDir, writeTree } from './files.ts'
import { until } from './wait.ts'

export interface RegistryOptions {
  /** A network namespace to run in, whose loopback is up. */
  namespace?: string
  address?: string
  /** Turns on Basic authentication; needs htpasswd, from apache2-utils. */
  login?: { username: string; password: string }
  /** Paths of PEM files. */
  tls?: { certificate: string; key: string }
}

async function succeed([program, ...args]: string[], options = {}) {
  const { status, stdout, stderr } = await run(program, args, options)
  if (status !== 0) throw new Error(`${program} ${args.join(' ')} failed: ${stderr}`)
  return stdout
}

/** Debian's docker-registry on a free port, stopped and removed by `await using`. */
export async function startDockerRegistry({ namespace, address = '127.0.0.1', login, tls }: RegistryOptions = {}) {
  const inside = namespace ? ['ip', 'netns', 'exec', namespace] : []
  const dir = await tempDir()
  const config = {
    version: '0.1',
    storage: { filesystem: { rootdirectory: dir.join('storage') } },
    http: { addr: `${address}:0`, secret: 'test', tls },
    auth: login && { htpasswd: { realm: 'test', path: dir.join('htpasswd') } },
  }
  await writeTree(dir.path, {
    'config.yml': JSON.stringify(config),
    htpasswd: login ? await succeed(['htpasswd', '-niB', login.username], { input: login.password }) : '',
  })

  const [program, ...args] = [...inside, 'docker-registry', 'serve', dir.join('config.yml')]
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'] })
  let log = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (log += text))
  const closed = once(child, 'close').catch((error) => (log += error))
  const stop = async () => {
    child.kill('SIGKILL')
    await closed
  }
  const dispose = () => stop().then(dir[Symbol.asyncDispose])
  const host = await until(
    () => `docker-registry to listen:\n${log}`,
    () => /listening on ([\d.]+:\d+)/.exec(log)?.[1],
  ).catch(async (error) => {
    await dispose()
    throw error
  })

  const auths = login ? { [host]: { auth: btoa(`${login.username}:${login.password}`) } } : {}
  await writeTree(dir.path, { 'docker/config.json': JSON.stringify({ auths }) })
  return {
    /** `address:port` */
    host: host as string,
    /** A folder for DOCKER_CONFIG that is logged in. */
    dockerConfig: dir.join('docker'),
    log: () => log,
    /** Copies `oci:DIR:TAG` to `name`, such as `netboot:v1`, with skopeo, and returns the reference to pull. */
    async push(layout: string, name: string, skopeoFlags: string[] = []) {
      const flags = ['--all', '--dest-tls-verify=false', '--authfile', dir.join('docker/config.json'), ...skopeoFlags]
      const env = { ...process.env, NO_PROXY: '*', no_proxy: '*' }
      await succeed([...inside, 'skopeo', '--insecure-policy', 'copy', ...flags, layout, `docker://${host}/${name}`], {
        env,
      })
      return `${host}/${name}`
    },
    stop,
    [Symbol.asyncDispose]: dispose,
  }
}
