// What servers, and the people who run commands, may do in the Kubernetes store.
import { GROUP } from '../../store/kubernetes/crds.ts'
import { EVENT_NAMESPACE } from '../../store/kubernetes/events.ts'
import { leaseName } from '../../store/kubernetes/places.ts'
import { serverRecordName } from '../../store/servers.ts'

const RBAC = 'rbac.authorization.k8s.io'
const LEASES = 'coordination.k8s.io'
const READ = ['get', 'list', 'watch']
const WRITE = [...READ, 'create', 'update', 'patch', 'delete']

function rule(group: string, resources: string[], verbs: string[], resourceNames?: string[]): object {
  return { apiGroups: [group], resources, verbs, resourceNames }
}

/** With no namespace it is of the whole cluster. */
function role(
  name: string,
  namespace: string | undefined,
  rules: object[],
): { kind: string; [field: string]: unknown } {
  return { apiVersion: `${RBAC}/v1`, kind: namespace ? 'Role' : 'ClusterRole', metadata: { name, namespace }, rules }
}

/** The names that a site's objects have. They fit a label's value, as a Lease's need not. */
export function siteName(site: string): string {
  return leaseName(serverRecordName(site)).replace('.', '-').slice(0, 63).replace(/-+$/, '')
}

/** A site's account and its rights. Nothing is shared, so that applying one site's objects never changes another's. */
export function serverAccess(namespace: string, site: string): object[] {
  const account = siteName(site)
  const granted = (within: string | undefined, rules: object[]): object[] => {
    const name = within === namespace ? account : `${namespace}:${account}`
    const made = role(name, within, rules)
    const subjects = [{ kind: 'ServiceAccount', name: account, namespace }]
    const { apiVersion, metadata, kind } = made
    return [made, { apiVersion, kind: `${kind}Binding`, metadata, roleRef: { apiGroup: RBAC, kind, name }, subjects }]
  }
  const events = [rule('', ['events'], ['create'])]
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: account, namespace } },
    ...granted(undefined, [
      rule(GROUP, ['machines'], [...READ, 'update', 'delete']),
      rule(GROUP, ['machineoperations'], [...READ, 'delete']),
      rule(GROUP, ['machineprofiles'], READ),
      rule(GROUP, ['timelines'], ['get', 'create', 'update', 'delete']),
      rule(GROUP, ['discoveries', 'erasures'], [...READ, 'create', 'update']),
      rule(GROUP, ['clusters', 'machinepools'], [...READ, 'update']),
      rule(GROUP, ['machines/status', 'machineoperations/status', 'clusters/status'], ['update']),
    ]),
    ...granted(namespace, [
      rule('', ['secrets'], [...READ, 'create', 'update', 'delete']),
      rule('', ['configmaps'], ['get']),
      // RBAC cannot limit a creation to a name.
      rule(LEASES, ['leases'], ['create']),
      rule(LEASES, ['leases'], ['get', 'update'], [leaseName(serverRecordName(site))]),
      ...(namespace === EVENT_NAMESPACE ? events : []),
    ]),
    ...(namespace === EVENT_NAMESPACE ? [] : granted(EVENT_NAMESPACE, events)),
  ]
}

/** For commands. They are bound to nobody. */
export function operatorRoles(namespace: string): object[] {
  const kinds = [
    'machines',
    'machineoperations',
    'clusters',
    'machinepools',
    'machineprofiles',
    'timelines',
    'discoveries',
    'erasures',
    'historyentries',
  ]
  const statuses = kinds.map((kind) => `${kind}/status`)
  return [
    role('metalman:operator', undefined, [rule(GROUP, kinds, WRITE), rule(GROUP, statuses, ['update'])]),
    role('metalman:operator', namespace, [rule('', ['secrets', 'configmaps'], WRITE), rule(LEASES, ['leases'], READ)]),
  ]
}
