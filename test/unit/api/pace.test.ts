import { parseManifests } from '../../../src/inventory/manifest/read.ts'

test("an operation's pace can be written in a manifest", async () => {
  const text = `apiVersion: metalman.dev/v1alpha1
kind: MachineOperation
metadata: { name: repave }
spec: { operationKind: HostReplace, machineRef: n1, pace: { canary: 1, maxFailures: 0, maxUnavailable: 2 } }`

  const { manifests } = await parseManifests(text, 'repave.yaml', '.')

  expect(manifests[0].resource.spec.pace).toEqual({ canary: 1, maxFailures: 0, maxUnavailable: '2' })
})
