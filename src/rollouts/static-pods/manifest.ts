// Turns an ordinary Pod, with the ConfigMaps and Secrets that it mounts, into what a node is given.
import type * as Api from '@kubernetes/client-node'
import { quoted } from '../../api/names.ts'
import { errorMessage, hasCode, InputError } from '../../common/errors.ts'
import { digestOfJson, isObject } from '../../common/json.ts'
import type { Kube } from '../../kube/client.ts'
import {
  apiPath,
  type KubeConfigMap,
  type KubeObject,
  type KubePod,
  type KubeSecret,
  type Wire,
} from '../../kube/objects.ts'
import { COMPONENTS } from '../facts.ts'

export const REVISION_LABEL = 'metalman.dev/revision'
export const NAME_LABEL = 'metalman.dev/static-pod'
/** On the Pod: the volumes that are updated in place, with commas between. */
const UNREVISIONED_ANNOTATION = 'metalman.dev/unrevisioned'
const RESOURCES_DIR = '/etc/kubernetes/static-pod-resources'

type Volume = Wire<Api.V1Volume>
/** By volume; the content is base64. */
export type Volumes = Record<string, { path: string; mode: number; content: string }[]>

export interface Revision {
  /** As the user wrote it. */
  pod: KubePod
  volumes: Volumes
}

export interface StaticPod extends Revision {
  /** The unrevisioned volumes. */
  shared: Volumes
  /** A digest of each ConfigMap and Secret that comes from the cluster and not from the manifest, by `KIND/NAME`. */
  followed: Record<string, string>
}

function refusal(message: string, hint: string): InputError {
  return new InputError('bad-static-pod', message, { hint })
}

export function nameOf({ pod }: Pick<Revision, 'pod'>): { name: string; namespace: string } {
  return { name: pod.metadata?.name ?? '', namespace: pod.metadata?.namespace ?? 'default' }
}

export function isStaticPodName(name: string): boolean {
  return /^[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?$/.test(name)
}

function onlyPod(objects: KubeObject[]): KubePod {
  const other = objects.find(({ kind = '' }) => !['Pod', 'ConfigMap', 'Secret'].includes(kind))
  const [pod, ...more] = objects.filter(({ kind }) => kind === 'Pod') as KubePod[]
  if (other || !pod || more.length > 0) {
    const found = other ? `a ${other.kind}` : `${pod ? 'several Pods' : 'no Pod'}`
    throw refusal(`the manifest holds ${found}`, 'give one Pod, and any of the ConfigMaps and Secrets that it mounts')
  }
  const { name = '', annotations } = pod.metadata ?? {}
  if (
    COMPONENTS.includes(name) ||
    Object.keys(annotations ?? {}).some((key) => key.startsWith('kubeadm.kubernetes.io/'))
  ) {
    throw new InputError(
      'owned-by-kubeadm',
      `pod "${name}" is kubeadm's, which would overwrite it at the next upgrade`,
      {
        hint: 'change it in the ConfigMap kube-system/kubeadm-config, or with a file in /etc/metalman/kubeadm-patches',
      },
    )
  }
  if (!isStaticPodName(name))
    throw refusal(`${quoted(name)} cannot name a static pod`, 'use up to 63 of a-z, 0-9 and "-"')
  return pod
}

/** The API judges the rest, as it will when the kubelet shows it the pod. */
async function validate(kube: Kube, pod: KubePod): Promise<void> {
  const { name, namespace } = nameOf({ pod })
  const body = { ...pod, metadata: { ...pod.metadata, name: undefined, generateName: `${name}-` } }
  const query = { dryRun: 'All', fieldValidation: 'Strict' }
  await kube.request('POST', apiPath('v1', 'pods', { namespace }), { body, query }).catch((cause: unknown) => {
    if (!hasCode(cause, 'kube-invalid', 'kube-refused', 'kube-forbidden', 'kube-not-found')) throw cause
    throw new InputError('bad-static-pod', `pod "${name}" cannot run: ${errorMessage(cause)}`, { cause })
  })
}

function checkSelfContained({ spec }: KubePod): void {
  const containers = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])]
  const volumes = spec?.volumes ?? []
  const uses = {
    'env from a ConfigMap or a Secret': containers.some(({ env, envFrom }) => {
      return envFrom?.length || env?.some(({ valueFrom }) => valueFrom?.configMapKeyRef ?? valueFrom?.secretKeyRef)
    }),
    'a service account': spec?.serviceAccountName ?? spec?.serviceAccount,
    imagePullSecrets: spec?.imagePullSecrets?.length,
    'a projected or claimed volume': volumes.some(
      (one) => one.projected ?? one.persistentVolumeClaim ?? one.ephemeral ?? one.csi,
    ),
  }
  for (const [what] of Object.entries(uses).filter(([, isUsed]) => isUsed)) {
    throw refusal(
      `a static pod cannot use ${what}, since it runs without the API`,
      'mount a configMap or secret volume instead',
    )
  }
  if ((spec?.restartPolicy ?? 'Always') !== 'Always')
    throw refusal('a static pod must keep running', 'remove its restartPolicy')
}

function dataOf(source: KubeConfigMap & KubeSecret): Map<string, string> {
  const [texts, encoded] =
    source.kind === 'Secret' ? [source.stringData, source.data] : [source.data, source.binaryData]
  const data = new Map<string, string>()
  for (const [values, isText] of [
    [encoded, false],
    [texts, true],
  ] as const) {
    for (const [key, value] of Object.entries(isObject(values) ? values : {})) {
      const where = `key ${quoted(key)} of ${source.kind} "${source.metadata?.name}"`
      if (!/^(?!\.\.|\.$)[\w.-]{1,253}$/.test(key))
        throw refusal(`${where} is no file name`, 'use letters, digits, "-", "_" and "."')
      if (typeof value !== 'string') throw refusal(`${where} is not text`, 'put it in quotes')
      if (!isText && !/^[A-Za-z\d+/\s]*={0,2}\s*$/.test(value)) throw refusal(`${where} is not base64`, 'encode it')
      data.set(key, Buffer.from(value, isText ? 'utf8' : 'base64').toString('base64'))
    }
  }
  return data
}

function sourceOf({ configMap, secret }: Volume): { kind: string; name: string | undefined; key: string } {
  const [kind, name] = secret ? ['Secret', secret.secretName] : ['ConfigMap', configMap?.name]
  return { kind, name, key: `${kind}/${name}` }
}

async function readSource(
  kube: Kube,
  namespace: string,
  volume: Volume,
): Promise<{ source?: KubeObject; digest: string }> {
  const { kind, name } = sourceOf(volume)
  const source = await kube.get<KubeObject>(apiPath('v1', `${kind.toLowerCase()}s`, { namespace, name }))
  return { source, digest: digestOfJson(Object.fromEntries(dataOf(source ?? {}))) }
}

function filesOf(source: KubeObject | undefined, namespace: string, volume: Volume): Volumes[string] {
  const { kind, name } = sourceOf(volume)
  const { optional, items, defaultMode = 0o644 } = volume.secret ?? volume.configMap ?? {}
  const missing = (what: string): InputError =>
    refusal(`${what} is neither in the manifest nor in namespace "${namespace}"`, 'add it, or mark the volume optional')
  if (!source && !optional) throw missing(`${kind} "${name}"`)
  const data = dataOf(source ?? {})
  const wanted = items?.length ? items : [...data.keys()].sort().map((key) => ({ key, path: key, mode: undefined }))
  return wanted.flatMap(({ key, path, mode }) => {
    const content = data.get(key)
    if (content === undefined && !optional) throw missing(`key "${key}" of ${kind} "${name}"`)
    return content === undefined ? [] : [{ path, mode: mode ?? defaultMode, content }]
  })
}

function mountedBy({ spec }: KubePod): Volume[] {
  return spec?.volumes?.filter(({ configMap, secret }) => configMap ?? secret) ?? []
}

/** A source that is not among `objects` is read from the Pod's namespace. Fails with `bad-static-pod`. */
export async function resolveStaticPod(kube: Kube, objects: KubeObject[]): Promise<StaticPod> {
  const { status: _, ...pod } = onlyPod(objects)
  await validate(kube, pod)
  checkSelfContained(pod)
  const mounted = mountedBy(pod)
  const inPlace = pod.metadata?.annotations?.[UNREVISIONED_ANNOTATION]?.split(/[\s,]+/).filter(Boolean) ?? []
  for (const name of inPlace.filter((one) => !mounted.some((volume) => volume.name === one))) {
    throw refusal(
      `${UNREVISIONED_ANNOTATION} names ${quoted(name)}`,
      "name only the Pod's configMap and secret volumes",
    )
  }
  const result: StaticPod = { pod, volumes: {}, shared: {}, followed: {} }
  const { namespace } = nameOf(result)
  for (const volume of mounted) {
    const { kind, name, key } = sourceOf(volume)
    const given = objects.find((one) => one.kind === kind && one.metadata?.name === name)
    const read = given ? undefined : await readSource(kube, namespace, volume)
    if (read) result.followed[key] = read.digest
    result[inPlace.includes(volume.name) ? 'shared' : 'volumes'][volume.name] = filesOf(
      given ?? read?.source,
      namespace,
      volume,
    )
  }
  return result
}

/** With the files of the followed sources that have changed, and the unrevisioned ones that were never stored. */
export async function refreshStaticPod(kube: Kube, stored: StaticPod): Promise<StaticPod> {
  const [result, { namespace }] = [structuredClone(stored), nameOf(stored)]
  for (const volume of mountedBy(stored.pod)) {
    const part = Object.hasOwn(stored.volumes, volume.name) ? 'volumes' : 'shared'
    const [{ key }, isKept] = [sourceOf(volume), Object.hasOwn(stored[part], volume.name)]
    if (isKept && !stored.followed[key]) continue
    const { source, digest } = await readSource(kube, namespace, volume)
    if (isKept && digest === stored.followed[key]) continue
    result[part][volume.name] = filesOf(source, namespace, volume)
    result.followed[key] = digest
  }
  return result
}

/** The manifest for the kubelet. It opens with its metadata, into which the node puts a uid. */
export function manifestOf(revision: Revision, number: number): string {
  const { name, namespace } = nameOf(revision)
  const { metadata: { labels, annotations } = {}, spec } = revision.pod
  const volumes = spec?.volumes?.map((volume): Volume => {
    if (!(volume.configMap ?? volume.secret)) return volume
    const folder = Object.hasOwn(revision.volumes, volume.name) ? `revisions/${number}/volumes` : 'shared'
    return {
      name: volume.name,
      hostPath: { path: `${RESOURCES_DIR}/${name}/${folder}/${volume.name}`, type: 'Directory' },
    }
  })
  const isCopy = (volume: string): boolean =>
    spec?.volumes?.some((one) => one.name === volume && (one.configMap ?? one.secret)) ?? false
  const readOnly = (containers: Wire<Api.V1Container>[] | undefined): unknown =>
    containers?.map((one) => ({
      ...one,
      volumeMounts: one.volumeMounts?.map((mount) => (isCopy(mount.name) ? { ...mount, readOnly: true } : mount)),
    }))
  return JSON.stringify({
    metadata: {
      name,
      namespace,
      annotations,
      labels: { ...labels, [NAME_LABEL]: name, [REVISION_LABEL]: String(number) },
    },
    apiVersion: 'v1',
    kind: 'Pod',
    spec: { ...spec, volumes, containers: readOnly(spec?.containers), initContainers: readOnly(spec?.initContainers) },
  })
}
