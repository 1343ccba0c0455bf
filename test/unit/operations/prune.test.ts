import { planPrune, requireSamePlan } from '../../../src/operations/prune.ts'
import { agreeOnPrune, runPrune } from '../../../src/ui/pruning.ts'
import { bmcWith, manifestsOf, pipeline, resource, secret, server } from './pipeline.ts'

const labels = { rack: 'a' }
const inRack = (number, more = {}) => server(number, { labels, ...more })
const inProd = { spec: { kubernetes: { clusterRef: { name: 'prod' } } } }
const CLUSTER = resource('Cluster', 'prod', { inCluster: true }, labels)
const SILENT = { note: () => {}, warn: () => {} }
const FLAGS = { yes: true, wait: false, timeout: 1, 'dry-run': false }

const plan = async ({ store }, documents, selector = 'rack=a') =>
  planPrune(store, await manifestsOf(documents), { selector, provision: false })

test('only what matches and is not listed goes, after its plan and only with --yes', async () => {
  const old = inRack(1, { netboot: bmcWith('old') })
  const others = [server(3, { labels: { rack: 'b' } }), server(4)]
  await using rack = await pipeline([secret('old', undefined, labels), old, inRack(2), ...others])
  const before = await rack.store.snapshot()
  const input = JSON.stringify([secret('new'), inRack(1, { netboot: bmcWith('new') })])
  const prune = (more) => rack.cli(`apply -f - --prune -l rack=a${more}`, { input })
  expect(await prune(' --dry-run')).toMatchObject({
    stdout: expect.stringContaining('machine/n2 pruned (dry run)\nsecret/old pruned (dry run)\n'),
    stderr: 'warning: applied, but outside the selector and so never pruned: secret/new\n',
  })
  expect(await prune('')).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/to be pruned: machine\/n2, secret\/old\n.*without confirmation/),
  })
  expect(await rack.store.snapshot()).toEqual(before)
  expect(JSON.parse((await prune(' --yes --json')).stdout)).toMatchObject([
    { name: 'new', outcome: 'created' },
    { name: 'n1', outcome: 'configured' },
    { name: 'n2', outcome: 'pruned', wipes: false },
    { name: 'old', outcome: 'pruned' },
  ])
  expect(await rack.stored()).toEqual(['Machine/n1', 'Machine/n3', 'Machine/n4', 'Secret/new'])
})

const WIPE = resource('MachineOperation', 'wipe', { operationKind: 'HostErase', machineRef: 'n2' })
const ALL = [secret('bmc', undefined, labels), CLUSTER, inRack(1, inProd), inRack(2, { netboot: bmcWith('bmc') })]
const without = (name) => ALL.filter(({ metadata }) => metadata.name !== name)

test.each([
  ["another rack's selector", ALL, 'rack=b', 'matches nothing in the manifests'],
  ['a selector that only excludes', ALL, 'rack!=b', 'all that has no labels'],
  ['an empty selector', ALL, '', 'is empty'],
  ['a Secret that is still used', without('bmc'), 'rack=a', 'secret "bmc" is used by machine/n2'],
  ['a cluster that is still named', without('prod'), 'rack=a', 'would be pruned, but machine/n1'],
  ['a locked machine', without('n1'), 'rack=a', '"n1" is locked'],
  ['a wipe of what is pruned', [...without('n2'), WIPE], 'rack=a', 'wipes machine/n2, which --prune deletes'],
  ['a renamed server', [...without('n2'), { ...inRack(2), metadata: { name: 'web' } }], 'rack=a', 'machine "n2"'],
])('%s is refused before anything is applied', async (_what, documents, selector, text) => {
  await using rack = await pipeline(ALL)
  await rack.setStatus('Machine', 'n1', { lock: { at: '2030-01-01T00:00:00Z' } })
  const before = await rack.store.snapshot()
  await expect(plan(rack, [...documents, secret('new')], selector)).rejects.toThrow(text)
  expect(await rack.store.snapshot()).toEqual(before)
})

test('with nothing to prune, nothing is asked', async () => {
  await using rack = await pipeline(ALL)
  const agreed = await agreeOnPrune(() => plan(rack, ALL), { ...FLAGS, yes: false }, SILENT)
  expect(await runPrune(rack.store, agreed, FLAGS, SILENT)).toEqual([])
})

test('a pruned node is handed to the server to leave, and no operation is made for it', async () => {
  await using rack = await pipeline(ALL)
  await rack.makeNode('n1', 'prod')
  const entries = await runPrune(rack.store, await plan(rack, without('n1')), FLAGS, SILENT)
  expect(entries).toMatchObject([{ name: 'n1', outcome: 'deleting', wipes: false }])
  expect(await rack.store.list('MachineOperation')).toEqual([])
})

test('a machine that a second operator moves to another rack voids the plan that was shown', async () => {
  await using rack = await pipeline(ALL)
  const shown = await plan(rack, without('n1'))
  await rack.apply([server(1, { labels: { rack: 'b' } })])
  const now = await plan(rack, without('n1'))
  expect(() => requireSamePlan(shown, now)).toThrow('has changed meanwhile')
})

test('a refusal that comes after the apply says that the manifests were applied', async () => {
  await using rack = await pipeline(ALL)
  const shown = await plan(rack, without('n1'))
  await rack.setStatus('Machine', 'n1', { lock: { at: '2030-01-01T00:00:00Z' } })
  await expect(runPrune(rack.store, shown, FLAGS, SILENT)).rejects.toMatchObject({
    exitCode: 1,
    message: expect.stringMatching(/^the manifests were applied, but .*locked/),
  })
})
