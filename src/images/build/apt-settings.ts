// Where the host's apt gets Debian from, read from its files so that apt itself need not be there.
import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseStanza, splitStanzas } from './control.ts'

export interface AptSource {
  uri: string
  suite: string
  components: string[]
}

/** Base suites only: security and other vendors' archives hold no full release. */
const DEBIAN_SUITE = /^(?:(?:old)*stable|testing|unstable|sid|buster|bullseye|bookworm|trixie|forky|duke)$/
const OPTION = /"([^"\n]*)"|\/\/.*|\/\*[^]*?\*\/|#.*|([{};])|([^\s"{};]+)/g

/** Nothing here is required, so a file that cannot be read counts as empty. */
function readOrEmpty(path: string): Promise<string> {
  return readFile(path, 'utf8').catch(() => '')
}

async function filesIn(folder: string, pattern: RegExp): Promise<string[]> {
  const names = await readdir(folder).catch(() => [])
  return names
    .filter((name) => pattern.test(name))
    .sort()
    .map((name) => join(folder, name))
}

function words(text = ''): string[] {
  return text.split(/\s+/).filter(Boolean)
}

export function parseOneLineSources(text: string): AptSource[] {
  return text.split('\n').flatMap((line) => {
    const [type, uri, suite, ...components] = words(line.replace(/#.*/s, '').replace(/^(\s*deb\s+)\[[^\]]*\]/, '$1'))
    return type === 'deb' && uri && suite ? [{ uri, suite, components }] : []
  })
}

export function parseDeb822Sources(text: string): AptSource[] {
  return splitStanzas(text)
    .map(parseStanza)
    .filter(
      (stanza) => words(stanza.get('types')).includes('deb') && !/^(?:no|false)$/i.test(stanza.get('enabled') ?? ''),
    )
    .flatMap((stanza) => {
      const components = words(stanza.get('components'))
      const suites = words(stanza.get('suites'))
      return words(stanza.get('uris')).flatMap((uri) => suites.map((suite) => ({ uri, suite, components })))
    })
}

/** apt.conf's settings by their full names in lower case, whether written with `::` or in nested braces. */
export function parseAptConfig(text: string): Map<string, string> {
  const settings = new Map<string, string>()
  const scopes: string[] = []
  let pending: string[] = []
  for (const [, quoted, mark, bare] of text.matchAll(OPTION)) {
    const word = quoted ?? bare
    if (word !== undefined) pending.push(word)
    if (!mark) continue
    const [name = '', value] = pending
    if (mark === '{') scopes.push(name)
    else if (value !== undefined) settings.set([...scopes, name].join('::').toLowerCase(), value)
    if (mark === '}') scopes.pop()
    pending = []
  }
  return settings
}

/** Cloud images name their mirrors in a file. */
async function resolveUri(uri: string): Promise<string[]> {
  const list = /^mirror\+file:(?:\/\/)?(\/.*)/.exec(uri)?.[1]
  const uris = list ? (await readOrEmpty(list)).split('\n').flatMap((line) => words(line)[0] ?? []) : [uri]
  return uris.filter((each) => /^https?:\/\//i.test(each) && URL.canParse(each))
}

/** The sources that may be Debian mirrors, in apt's order. Other vendors use the same suite names. */
export async function hostMirrors(aptDir: string): Promise<string[]> {
  const paths = [
    join(aptDir, 'sources.list'),
    ...(await filesIn(join(aptDir, 'sources.list.d'), /\.(?:list|sources)$/)),
  ]
  const mirrors: string[] = []
  for (const path of paths) {
    const parse = path.endsWith('.sources') ? parseDeb822Sources : parseOneLineSources
    for (const { uri, suite, components } of parse(await readOrEmpty(path))) {
      if (DEBIAN_SUITE.test(suite) && components.includes('main')) mirrors.push(...(await resolveUri(uri)))
    }
  }
  const isLikely = (uri: string): number => Number(/\/debian\/*$/.test(uri))
  return [...new Set(mirrors)].sort((a, b) => isLikely(b) - isLikely(a))
}

/** `env`, with apt's proxy for this mirror in the place of the environment's, as apt would have it. */
export async function withAptProxy(aptDir: string, mirror: URL, env: NodeJS.ProcessEnv): Promise<NodeJS.ProcessEnv> {
  const paths = [...(await filesIn(join(aptDir, 'apt.conf.d'), /^[\w-]+$|\.conf$/)), join(aptDir, 'apt.conf')]
  const settings = parseAptConfig((await Promise.all(paths.map(readOrEmpty))).join('\n'))
  const proxyOf = (scheme: string): string | undefined =>
    settings.get(`acquire::${scheme}::proxy::${mirror.hostname}`) ?? settings.get(`acquire::${scheme}::proxy`)
  const proxy = proxyOf(mirror.protocol.slice(0, -1)) ?? proxyOf('http')
  if (!proxy) return env
  return /^(?:direct|false)$/i.test(proxy) ? {} : { ...env, HTTP_PROXY: proxy, HTTPS_PROXY: proxy }
}
