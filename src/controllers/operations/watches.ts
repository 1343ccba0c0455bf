import { isFinished } from '../../api/operation.ts'
import type { ControllerContext } from '../context.ts'
import { OperationController, type OperationControllerOptions } from './controller.ts'

/** `onEnded` is told each machine of an operation that has finished or was deleted. */
export async function startOperationController(
  context: ControllerContext,
  options: Pick<OperationControllerOptions, 'settings' | 'procedures'>,
  onEnded: (machine: string) => void,
): Promise<void> {
  const { fleet, resources } = context
  const operations = resources.add(
    new OperationController({
      ...context,
      ...options,
      machineNamed: (name) => fleet.named(name),
      refusalOf: (name) => fleet.refusalOf(name)?.message,
    }),
  )
  await context.follow('MachineOperation', (event) => {
    operations.onEvent(event)
    if (event.type === 'put' && !isFinished(event.resource)) return
    for (const { machineRef } of event.resource.status?.targets ?? []) onEnded(machineRef)
  })
}
