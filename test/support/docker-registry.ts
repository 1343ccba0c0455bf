import { tempDir, writeTree } from './files.ts'
import { mustRun, start } from './process.ts'

export interface RegistryOptions {
  /** A network namespace to run in, whose loopback is up. */
  namespace?: string
  address?: string
  /** Turns on Basic authentication; needs htpasswd, from apache2-utils. */
  login?: { username: string; password: string }
  /** Paths of PEM files. */
  tls?: { certificate: string; key: string }
}

/** Debian's docker-registry on a free port, stopped and removed by `await using`. */
export async function startDockerRegistry({ namespace, address = '127.0.0.1', login, tls }: RegistryOptions = {}) {
  const dir = await tempDir()
  const config = {
    version: '0.1',
    storage: { filesystem: { rootdirectory: dir.join('storage') } },
    http: { addr: `${address}:0`, secret: 'test', tls },
    auth: login && { htpasswd: { realm: 'test', path: dir.join('htpasswd') } },
  }
  await writeTree(dir.path, {
    'config.yml': JSON.stringify(config),
    htpasswd: login ? await mustRun('htpasswd', ['-niB', login.username], { input: login.password }) : '',
  })

  const inside = (...command: string[]): [string, string[]] =>
    namespace ? ['ip', ['netns', 'exec', namespace, ...command]] : [command[0]!, command.slice(1)]
  const registry = start(...inside('docker-registry', 'serve', dir.join('config.yml')))
  const stop = () => registry.stop('SIGKILL')
  const dispose = () => stop().then(dir[Symbol.asyncDispose])
  const [, host = ''] = await registry.waitFor(/listening on ([\d.]+:\d+)/).catch(async (error) => {
    await dispose()
    throw error
  })

  const auths = login ? { [host]: { auth: btoa(`${login.username}:${login.password}`) } } : {}
  await writeTree(dir.path, { 'docker/config.json': JSON.stringify({ auths }) })
  return {
    /** `address:port` */
    host,
    /** A folder for DOCKER_CONFIG that is logged in. */
    dockerConfig: dir.join('docker'),
    log: registry.output,
    /** Copies `oci:DIR:TAG` to `name`, such as `netboot:v1`, with skopeo, and returns the reference to pull. */
    async push(layout: string, name: string, skopeoFlags: string[] = []) {
      const flags = ['--all', '--dest-tls-verify=false', '--authfile', dir.join('docker/config.json'), ...skopeoFlags]
      const env = { ...process.env, NO_PROXY: '*', no_proxy: '*' }
      const target = `docker://${host}/${name}`
      await mustRun(...inside('skopeo', '--insecure-policy', 'copy', ...flags, layout, target), { env })
      return `${host}/${name}`
    },
    stop,
    [Symbol.asyncDispose]: dispose,
  }
}
