import { clusterNameOf, installRank } from '../../api/cluster.ts'
import type { ControllerContext } from '../context.ts'
import { OperationController, type OperationControllerOptions } from './controller.ts'

/** `onEnded` is told each machine that has failed, or whose operation was deleted. */
export async function startOperationController(
  context: ControllerContext,
  options: Pick<OperationControllerOptions, 'settings' | 'procedures' | 'admission'>,
  onEnded: (machine: string) => void,
): Promise<void> {
  const { fleet, clusters, resources } = context
  const operations = resources.add(
    new OperationController({
      ...context,
      ...options,
      machineNamed: (name) => fleet.named(name),
      rankOf: (machine) => installRank(machine, clusters.named(clusterNameOf(machine) ?? ''), () => fleet.everywhere()),
      refusalOf: (name) => fleet.refusalOf(name)?.message,
    }),
  )
  await context.follow('MachineOperation', (event) => {
    operations.onEvent(event)
    for (const { machineRef, phase } of event.resource.status?.targets ?? [])
      if (event.type === 'delete' || phase === 'Failed') onEnded(machineRef)
  })
}
