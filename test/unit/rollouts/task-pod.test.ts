import fc from 'fast-check'
import { parseKubernetesYaml, parseObjects } from '../../../src/kube/parse.ts'
import { parsePodPatch } from '../../../src/rollouts/defaults.ts'
import { taskPodName, taskPod } from '../../../src/rollouts/task-pod.ts'

const images = [
  { names: ['mirror.example.com/tiny:1'], sizeBytes: 1 },
  { names: ['mirror.example.com/pause@sha256:00', 'mirror.example.com/pause:3.10'], sizeBytes: 2 },
]
const node = { metadata: { name: 'w-1' }, status: { images } }

test('the pod takes an image that the node has, unless it is given one', () => {
  const imageOf = (options) => taskPod(node, 'rollout', options).spec!.containers[0]!.image

  expect([imageOf({}), imageOf({ image: 'own:1' })]).toEqual(['mirror.example.com/pause:3.10', 'own:1'])
})

test('a patch adds, merges by name and removes, but cannot move or rename the pod', () => {
  const patch = `
metadata: {name: other, labels: {team: a}}
spec:
  nodeName: w-2
  priorityClassName: null
  imagePullSecrets: [{name: pull}]
  containers: [{name: installer, env: [{name: TZ, value: UTC}]}]`
  const plain = taskPod(node, 'rollout', {})

  const { metadata, spec } = taskPod(node, 'rollout', { patchPod: parsePodPatch(patch, 'patch.yaml') })

  expect(metadata).toEqual({ ...plain.metadata, labels: { ...plain.metadata!.labels, team: 'a' } })
  const [container] = plain.spec!.containers
  expect(spec).toEqual({
    ...plain.spec,
    priorityClassName: undefined,
    imagePullSecrets: [{ name: 'pull' }],
    containers: [{ ...container, env: [...container!.env!, { name: 'TZ', value: 'UTC' }] }],
  })
})

test.each(['', '- a', 'containers: []', 'spec: {}\n---\nspec: {}'])('%j is no patch', (text) => {
  expect(() => parsePodPatch(text, 'patch.yaml')).toThrow('patch.yaml is not a part of a Pod')
})

test("every node's pod has a valid name of its own", () => {
  const name = fc.stringMatching(/^[a-z0-9]([a-z0-9.-]{0,200}[a-z0-9])?$/, { size: 'large' })

  const property = fc.property(name, (one) => {
    expect(taskPodName(one, 'read-0a1b2c')).toMatch(/^[a-z][a-z\d-]{0,61}[a-z\d]$/)
    expect(taskPodName(one, 'rollout')).not.toBe(taskPodName(`${one}a`, 'rollout'))
  })

  fc.assert(property, { seed: 7 })
})

test('YAML is read as kubectl reads it', () => {
  const text = '---\nmode: 0644\nok: yes\nday: 2026-01-02\nport: 12:30\nbase: &a {x: 1}\nmore: {<<: *a}\n---\n'

  expect(parseKubernetesYaml(text, 'f')).toEqual([
    { mode: 420, ok: true, day: '2026-01-02', port: '12:30', base: { x: 1 }, more: { x: 1 } },
  ])
})

test('any text gives objects, or an error that names the file', () => {
  const words = [
    'kind: Pod',
    'apiVersion: v1',
    'metadata:',
    ' name: a',
    'items:',
    '- ',
    '&a ',
    '*a',
    '[',
    '\n',
    '---\n',
  ]

  const property = fc.property(fc.string({ unit: fc.constantFrom(...words), maxLength: 12 }), (text) => {
    let outcome
    try {
      outcome = parseObjects(text, 'f.yaml')[0]!.kind
    } catch (error: any) {
      outcome = `${error.code} ${error.message}`
    }
    expect(outcome).toMatch(/^(Pod|bad-manifest f\.yaml )/)
  })

  fc.assert(property, { seed: 11, numRuns: 500 })
})

test.each([
  ['kind: Pod\nmetadata:\n\tname: secret', /^f is not YAML at line 3: Tabs are not allowed as indentation$/],
  ['apiVersion:\u00a0v1\nkind: Pod', /line 1: .*non-breaking space/],
  ['apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n---\napiVersion: v1\nkind: Secret', /no metadata.name in object 2/],
])('a faulty manifest is refused with its cause: %j', (text, cause) => {
  expect(() => parseObjects(text, 'f')).toThrow(cause)
})
