// Edits the user's own kubeconfig. All that is not ours stays as it is, comments included.
import { chown, mkdir, open, realpath, rm, stat } from 'node:fs/promises'
import { homedir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { type Document, isMap, isSeq, parseDocument } from 'yaml'
import { writeAtomically } from '../common/atomic-write.ts'
import { caller } from '../common/caller.ts'
import { errorCode, errorMessage, InputError, OperatorError } from '../common/errors.ts'
import { readText } from '../common/read-text.ts'
import { poll } from '../common/wait.ts'
import { MAX_KUBECONFIG_BYTES } from '../kube/kubeconfig.ts'
import { type Kubeconfig, kubernetesYaml } from './kubeconfig.ts'

const LOCK_WAIT_MS = 5000
const LISTS = ['clusters', 'users', 'contexts'] as const

/** The file that kubectl would write to. */
export function usersKubeconfigPath(): string {
  const remote = caller()
  if (remote) return remote.ask('kubeconfigPath')
  return process.env.KUBECONFIG?.split(delimiter).find(Boolean) ?? join(homedir(), '.kube', 'config')
}

function notAKubeconfig(path: string, why: string): InputError {
  return new InputError('bad-kubeconfig', `${path} is not a kubeconfig: ${why}`, {
    hint: 'it was left as it is; repair it, or name another file with -o',
  })
}

function upsert(document: Document, list: (typeof LISTS)[number], entry: Kubeconfig[typeof list][0]): boolean {
  if (document.get(list) === undefined) document.set(list, document.createNode([]))
  const items = document.get(list)
  if (!isSeq(items)) return false
  if (items.items.length === 0) items.flow = false
  const existing = items.items.find((item) => isMap(item) && item.get('name') === entry.name)
  if (!isMap(existing)) items.add(document.createNode(entry))
  else if ('user' in entry) existing.set('user', document.createNode(entry.user))
  else {
    // The user's own additions, such as a namespace or a proxy, outlast a renewal.
    const [field, values] = 'cluster' in entry ? ['cluster', entry.cluster] : ['context', entry.context]
    if (!isMap(existing.get(field))) existing.set(field, document.createNode({}))
    for (const [key, value] of Object.entries(values)) if (value !== undefined) existing.setIn([field, key], value)
  }
  return true
}

/** `text` with the entries of `added`. The current context is set only if there is none. */
function mergedKubeconfig(path: string, text: string, added: Kubeconfig): string {
  const document: Document = parseDocument(text, { compat: 'yaml-1.1', logLevel: 'silent' })
  // The parser's message may quote a credential.
  if (document.errors[0]) throw notAKubeconfig(path, `line ${document.errors[0].linePos?.[0].line} is not YAML`)
  if (document.toJS() === null) return text.replace(/(?<=[^\n])$/, '\n') + kubernetesYaml(added)
  const isConfig = (kind: unknown): boolean => kind === 'Config' || (!kind && LISTS.some((list) => document.has(list)))
  if (!isMap(document.contents) || !(isConfig(document.get('kind')) || document.contents.items.length === 0)) {
    throw notAKubeconfig(path, 'its kind is not Config')
  }
  for (const list of LISTS) {
    if (!upsert(document, list, added[list][0])) throw notAKubeconfig(path, `its ${list} are not a list`)
  }
  for (const key of ['apiVersion', 'kind', 'current-context'] as const) {
    if (!document.get(key)) document.set(key, added[key])
  }
  if (text.trimStart().startsWith('{')) return `${JSON.stringify(document.toJS(), null, 2)}\n`
  return document.toString({ lineWidth: 0, indentSeq: !/^- /m.test(text) })
}

/** The lock that kubectl takes. */
async function lock(path: string): Promise<AsyncDisposable> {
  const file = `${path}.lock`
  const held = await poll({ everyMs: 50, limitMs: LOCK_WAIT_MS }, async () => {
    try {
      await mkdir(dirname(path), { recursive: true, mode: 0o700 })
      await (await open(file, 'wx', 0o600)).close()
      return { [Symbol.asyncDispose]: () => rm(file, { force: true }) }
    } catch (cause) {
      if (errorCode(cause) === 'EEXIST') return undefined
      throw new InputError('unwritable-file', `cannot write ${path}: ${errorMessage(cause)}`, { cause })
    }
  })
  if (held) return held
  throw new OperatorError('kubeconfig-locked', `another program is writing ${path}`, {
    hint: `if none is, remove ${file}`,
  })
}

export async function mergeKubeconfig(path: string, added: Kubeconfig): Promise<void> {
  const remote = caller()
  if (remote) return remote.ask('mergeKubeconfig', path, added)
  await using _lock = await lock(path)
  const before = await stat(path).catch(() => undefined)
  await writeAtomically(path, mergedKubeconfig(path, before ? await readText(path, MAX_KUBECONFIG_BYTES) : '', added))
  // Under sudo the file would become root's.
  if (before && process.getuid?.() === 0) await chown(await realpath(path), before.uid, before.gid)
}
