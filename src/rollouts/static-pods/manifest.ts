// Turns an ordinary Pod, with the ConfigMaps and Secrets that it mounts, into what a node is given.
import { createHash } from 'node:crypto'
import type * as Api from '@kubernetes/client-node'
import { quoted } from '../../api/names.ts'
import { errorMessage, hasCode, InputError } from '../../common/errors.ts'
import { isObject } from '../../common/json.ts'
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

async function filesOf(
  kube: Kube,
  objects: KubeObject[],
  namespace: string,
  { configMap, secret }: Volume,
): Promise<Volumes[string]> {
  const [kind, name] = secret ? ['Secret', secret.secretName] : ['ConfigMap', configMap?.name]
  const { optional, items, defaultMode = 0o644 } = secret ?? configMap ?? {}
  const given = objects.find((one) => one.kind === kind && one.metadata?.name === name)
  const source = given ?? (await kube.get<KubeObject>(apiPath('v1', `${kind.toLowerCase()}s`, { namespace, name })))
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

/** A source that is not among `objects` is read from the Pod's namespace. Fails with `bad-static-pod`. */
export async function resolveStaticPod(kube: Kube, objects: KubeObject[]): Promise<StaticPod> {
  const { status: _, ...pod } = onlyPod(objects)
  await validate(kube, pod)
  checkSelfContained(pod)
  const mounted = pod.spec?.volumes?.filter(({ configMap, secret }) => configMap ?? secret) ?? []
  const inPlace = pod.metadata?.annotations?.[UNREVISIONED_ANNOTATION]?.split(/[\s,]+/).filter(Boolean) ?? []
  for (const name of inPlace.filter((one) => !mounted.some((volume) => volume.name === one))) {
    throw refusal(
      `${UNREVISIONED_ANNOTATION} names ${quoted(name)}`,
      "name only the Pod's configMap and secret volumes",
    )
  }
  const result: StaticPod = { pod, volumes: {}, shared: {} }
  for (const volume of mounted) {
    const files = await filesOf(kube, objects, nameOf(result).namespace, volume)
    result[inPlace.includes(volume.name) ? 'shared' : 'volumes'][volume.name] = files
  }
  return result
}

/** The same for any order of fields. */
export function digestOf(value: unknown): string {
  const sorted = (_key: string, field: unknown): unknown =>
    isObject(field) ? Object.fromEntries(Object.entries(field).sort(([a], [b]) => (a < b ? -1 : 1))) : field
  return createHash('sha256').update(JSON.stringify(value, sorted)).digest('hex').slice(0, 16)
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
