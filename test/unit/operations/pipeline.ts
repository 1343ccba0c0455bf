import { parseManifests } from '../../../src/inventory/manifest/read.ts'
import { applyAndProvision } from '../../../src/operations/apply.ts'
import { modify } from '../../../src/store/modify.ts'
import { openStore } from '../../../src/store/open.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { machine } from '../../support/machines.ts'

export const resource = (kind, name, spec, labels?): any => {
  return { apiVersion: 'metalman.dev/v1alpha1', kind, metadata: { name, labels }, spec }
}

export const secret = (name, stringData: object = { password: 'hunter2' }, labels?): any => {
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, labels }, stringData }
}

/** Machine `n<number>`, with `spec` beside its NIC. */
export function server(number, { spec = {}, netboot = {}, labels = undefined as any } = {}) {
  const made = machine(`n${number}`, { mac: `52:54:00:00:00:0${number}` }, netboot, { labels })
  return { ...made, spec: { ...made.spec, ...spec } }
}

export const bmcWith = (name, host = 'bmc.invalid') => ({
  redfish: { url: `https://${host}`, username: 'root', passwordRef: { name, key: 'password' } },
})

export const manifestsOf = async (documents) =>
  (await parseManifests(JSON.stringify(documents), 'rack.json', '/')).manifests

/** An empty store, and ways to fill it and look at it. */
export async function pipeline(documents: any[] = []) {
  const dir = await tempDir()
  const store = await openStore({ stateDir: dir.join('state') })
  const apply = async (all) =>
    applyAndProvision(store, await manifestsOf(all), { provision: false, dryRun: false, waits: false })
  const setStatus = (kind, key, status) =>
    modify(store, { kind, key, part: 'status' }, (one) => void (one.status = status))
  if (documents.length > 0) await apply(documents)
  return {
    dir,
    store,
    apply,
    setStatus,
    stored: async () => (await store.snapshot()).map(({ kind, metadata }) => `${kind}/${metadata.name}`).sort(),
    cli: (line: string, options = {}) => metalmanIn(dir.join('state'))(line.split(' '), { cwd: dir.path, ...options }),
    async makeNode(key, cluster, role = 'worker') {
      // A worker has no uid, so that no plan asks its cluster which pods a drain would delete.
      const uid = role === 'worker' ? undefined : 'uid'
      await setStatus('Machine', key, { node: { name: key, cluster, role, uid } })
      await modify(store, { kind: 'Machine', key, part: 'spec' }, ({ metadata }) => {
        metadata.finalizers = ['metalman.dev/host', 'metalman.dev/node']
      })
    },
    async [Symbol.asyncDispose]() {
      await store[Symbol.asyncDispose]()
      await dir[Symbol.asyncDispose]()
    },
  }
}
