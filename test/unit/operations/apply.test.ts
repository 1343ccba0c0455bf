import { interpret } from '../../../src/inventory/manifest/document.ts'
import { operation, operationRack, SITE } from './rack.ts'

const THEIRS = 'unbounded-cloud.io/v1alpha3'
const THEIR_SITE = 'unbounded-cloud.io/site'
const worded = (problems) => problems.map(({ path, message }) => `${path.join('.')}: ${message}`).join('\n')
const expression = (term) => ({ machineSelector: { matchExpressions: [{ key: 'rack', ...term }] } })
const n1 = (spec) => ({ machineRef: 'n1', ...spec })

test.each([
  [{}, 'spec: needs machineRef or machineSelector'],
  [{ machineSelector: { matchLabels: {} } }, 'machineSelector: is empty'],
  [{ machineSelector: { matchLabels: { rack: null, row: '1' } } }, 'rack: has no value'],
  [{ machineSelector: { matchLabels: { rack: 'a' }, nodes: ['n1'] } }, 'nodes: unknown field'],
  [expression({ operator: 'NotIn' }), 'values: In and NotIn need'],
  [expression({ operator: 'Exists', values: ['a'] }), 'take none'],
  [expression({ operator: 'In', values: ['a b'] }), 'not a valid label value'],
  [n1({ operationKind: 'NodeReboot' }), '"NodeReboot" is not handled'],
  [n1({ parameters: { gracePeriod: '90' } }), '"90" is not a duration'],
  [n1({ parameters: { gracePeriod: '25h' } }), 'longer than 24h'],
  [n1({ operationKind: 'HostPowerOn', parameters: { gracePeriod: '1s' } }), 'does not apply'],
  ...['', '-1', '1h', '1.5', [], '9999999999'].map((ttl) => [n1({ ttlSecondsAfterFinished: ttl }), 'whole number']),
])('the spec %j is refused in both API groups', (spec, fault) => {
  for (const version of [undefined, THEIRS]) {
    expect(worded(interpret(operation('op', spec, version), '/').problems)).toContain(fault)
  }
})

test('the other group has its site label and kind converted, and a foreign parameter named', () => {
  const machineSelector = {
    matchLabels: { [THEIR_SITE]: 'lab' },
    matchExpressions: [{ key: THEIR_SITE, operator: 'Exists' }],
  }
  const spec = { operationKind: 'HostHardReboot', machineSelector, parameters: { drain: 'yes' } }
  const { resource, warnings } = interpret(operation('op', { ...spec, ttlSecondsAfterFinished: '60' }, THEIRS), '/')
  expect(resource).toEqual(
    operation('op', {
      machineSelector: { matchLabels: { [SITE]: 'lab' }, matchExpressions: [{ key: SITE, operator: 'Exists' }] },
      parameters: {},
      ttlSecondsAfterFinished: 60,
    }),
  )
  expect(worded(warnings)).toMatch(/^spec.parameters.drain: ignored/)
})

test('an operation is applied once: not again, not changed, and not from the record of one that ran', async () => {
  await using rack = await operationRack()
  const apply = (manifest) => rack.cli('apply -f -', { input: JSON.stringify(manifest) })
  const manifest = operation('op', { machineRef: 'n3', ttlSecondsAfterFinished: 60 })
  expect(await apply(manifest)).toMatchObject({
    stdout: 'machineoperation/op created\n',
    stderr: expect.stringContaining('no server is running for site "lab"'),
  })
  const done = await rack.setStatus('MachineOperation', 'op', { phase: 'Complete' })
  expect(await apply(manifest)).toEqual({ status: 0, stdout: 'machineoperation/op unchanged\n', stderr: '' })
  expect((await apply(done)).stdout).toContain('unchanged')
  const refused = await apply([operation('op', n1({})), { ...done, metadata: { name: 'copy' } }])
  expect(refused).toMatchObject({ status: 2, stderr: expect.stringMatching(/cannot be changed.*\n.*has already run/) })
  expect(await rack.store.list('MachineOperation')).toEqual([done])
})

test('apply warns of an operation that covers no machine', async () => {
  await using rack = await operationRack()
  const manifests = [
    operation('a', { machineRef: 'n9' }),
    operation('b', { machineSelector: { matchLabels: { x: 'y' } } }),
  ]
  const { stderr } = await rack.cli('apply -f - --dry-run', { input: JSON.stringify(manifests) })
  expect(stderr).toMatch(/"a": there is no machine "n9"\n.*"b": x=y matches nothing in the machines without a site/)
})
