// What the release stored opens whole.
import { readFileSync } from 'node:fs'
import { gunzipSync } from 'node:zlib'
import { RolloutRecord } from '../../../src/rollouts/record.ts'
import { openStore } from '../../../src/store/open.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { oneConfigMap } from '../../support/one-config-map.ts'
import { RECORDING, STAGES } from '../../support/release-rack.ts'
import { recorded, writeReleasedStore } from '../../support/release.ts'

const KINDS = 'Cluster ConfigMap Discovery Machine MachineOperation MachinePool Secret Timeline'.split(' ')
const kindsOf = (resources) => new Set(resources.map(({ kind }) => kind))
const find = async (store, { kind, metadata }) =>
  (await store.list(kind)).find((each) => each.metadata.name === metadata.name)

test('its store opens with every resource and every field', async () => {
  await using dir = await tempDir()
  const resources = await writeReleasedStore(dir.join('state'))
  expect(kindsOf(resources)).toEqual(new Set([...KINDS, 'Server']))
  await using store = await openStore({ stateDir: dir.join('state') })
  for (const resource of resources) expect(await find(store, resource)).toMatchObject(resource)
  const { stdout } = await metalmanIn(dir.join('state'))(['machine', 'list', '--json'])
  const stages = JSON.parse(stdout).map(({ metadata, status }) => [metadata.name, status.install.stage])
  expect(Object.fromEntries(stages)).toEqual(STAGES)
})

test('its backup restores whole, and the installs that were under way are stopped, not repeated', async () => {
  await using dir = await tempDir()
  const file = `${RECORDING}/backup.json.gz`
  const { resources } = JSON.parse(gunzipSync(readFileSync(file)).toString())
  expect(kindsOf(resources)).toEqual(new Set(KINDS))
  expect(await metalmanIn(dir.join('state'))(['state', 'restore', file])).toMatchObject({ status: 0 })
  await using store = await openStore({ stateDir: dir.join('state') })
  for (const resource of resources) {
    const { resourceVersion: _, ...metadata } = resource.metadata
    const { status } = resource
    const stopped = {}
    if (resource.kind === 'MachineOperation' && !status.completedAt) stopped['status'] = { phase: 'Failed' }
    if (resource.kind === 'Machine' && !['Done', 'Failed'].includes(status.install.stage)) {
      const { message: _message, progress: _progress, ...install } = status.install
      stopped['status'] = { install: { ...install, stage: 'Failed' } }
    }
    expect(await find(store, resource)).toMatchObject({ ...resource, metadata, ...stopped })
  }
})

describe('its unfinished rollout', () => {
  const released = recorded('rollout.json')
  const { id, kind, goal, nodes } = JSON.parse(released.body.data.rollout)
  const open = (wanted) =>
    RolloutRecord.open(oneConfigMap(released).kube, wanted, { signal: new AbortController().signal })

  test('resumes where each node was', async () => {
    await using record = await open({ kind, goal })
    expect(record.progress).toMatchObject({ id, kind, goal, nodes })
  })

  test('holds off another rollout', async () => {
    await expect(open({ kind, goal: 'v1.35.0' })).rejects.toMatchObject({ code: 'rollout-unfinished' })
  })
})
