// How long a machine stands idle because metalman has yet to notice that its next stage is possible.
import { setTimeout as sleep } from 'node:timers/promises'
import { type ControlPlane, startControlPlane } from '../test/support/control-plane.ts'
import { type JoinRack, startJoinRack } from '../test/support/join-rack.ts'
import { fieldsOf } from '../test/support/scripted-installer.ts'
import { type Finding, median } from './finding.ts'

const MACHINES = 5
const GOAL_SECONDS = 10
/** As in templates/node/server.sh. */
const NODE_PAUSE_MS = 2000

/** The BMC, the installer, the first boot and the kubelet all take no time, so what is left is metalman's. */
async function secondsToReady(rack: JoinRack, api: ControlPlane, name: string): Promise<number> {
  const { netboot } = await rack.addBmc()
  const manifest = rack.member(name, {}, netboot)
  const startedAt = performance.now()
  const applied = rack.apply([manifest], '--provision', '--wait')
  const node = await rack.boot(name)
  while (fieldsOf((await node.askTurn()).text).action === undefined) await sleep(NODE_PAUSE_MS)
  const labels = { 'metalman.dev/install': (await rack.status(name)).install.operationUid }
  await api.addNode(name, rack.addresses.get(name) ?? '', labels)
  for (const stage of ['joined', 'finished']) await node.report(stage)
  const { status, stderr } = await applied
  if (status !== 0) throw new Error(`${name} did not become Ready:\n${stderr}`)
  return (performance.now() - startedAt) / 1000
}

export async function run(): Promise<Finding[]> {
  await using api = await startControlPlane()
  await using rack = await startJoinRack()
  await rack.metalman('cluster', 'add', 'c', '--kubeconfig', api.kubeconfig, '--binaries', 'bin')
  const times: number[] = []
  for (let index = 1; index <= MACHINES; index++) times.push(await secondsToReady(rack, api, `n${index}`))
  const slowest = Math.max(...times)
  return [
    {
      work: 'apply --wait of an instant machine',
      ours: `${median(times).toFixed(1)} s, at most ${slowest.toFixed(1)} s`,
      peer: 'no waiting: 0 s',
      result: `${slowest.toFixed(1)} s added`,
      goal: `under ${GOAL_SECONDS} s`,
      met: slowest < GOAL_SECONDS,
    },
  ]
}
