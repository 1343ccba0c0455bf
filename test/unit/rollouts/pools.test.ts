import { annotate } from '../../../src/inventory/annotate.ts'
import { announcedVersion } from '../../../src/rollouts/upgrade/managed.ts'
import { openStore } from '../../../src/store/open.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'

function pool(annotations = {}, spec = {}): any {
  return {
    apiVersion: 'metalman.dev/v1alpha1',
    kind: 'MachinePool',
    metadata: { name: 'storage', annotations },
    spec: { clusterRef: { name: 'c' }, selector: { matchLabels: { disk: 'big' } }, ...spec },
  }
}

test("applying a pool again keeps the server's answers, and deleting it forgets it", async () => {
  await using dir = await tempDir()
  const metalman = (line: string, input?: object) =>
    metalmanIn(dir.path)(line.split(' '), { input: JSON.stringify(input) })
  await metalman('apply -f -', pool())
  await using store = await openStore({ stateDir: dir.path })
  await annotate(store, (await store.get('MachinePool', 'storage'))!, { 'metalman.dev/upgrade-release': 'v1.33.4' })

  await metalman('apply -f -', pool({ 'metalman.dev/upgrade-to': 'v1.34.3' }, { maxUnavailable: 2 }))

  expect((await metalman('pool list')).stdout).toMatch(/^storage +c +disk=big +0 +v1.33.4 +v1.34.3 /m)
  expect(await metalman('apply -f -', pool({}, { maxUnavailable: 0 }))).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/maxUnavailable.*is not 1 to 9999/),
  })
  await metalman('pool delete storage')
  expect(await store.list('MachinePool')).toEqual([])
})

test("a machine that is added to a pool comes up at the pool's version", () => {
  const cluster: any = { metadata: { name: 'c' }, spec: { version: 'v1.34.3' } }
  const pools = [pool({ 'metalman.dev/upgrade-release': 'v1.33.4' })]
  const machine = (labels): any => ({ metadata: { labels }, spec: { kubernetes: { clusterRef: { name: 'c' } } } })

  expect(announcedVersion(machine({ disk: 'big' }), cluster, pools)).toBe('v1.33.4')
  expect(announcedVersion(machine({}), cluster, pools)).toBeUndefined()
})
