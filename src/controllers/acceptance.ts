import { ACCEPTED, withCondition } from '../api/conditions.ts'
import { recordedRefusal } from '../api/machine.ts'
import { modify } from '../store/modify.ts'
import { type ControllerContext, startLoop } from './context.ts'

/** Says on a machine why it is not served, for as long as that is so. */
export function startAcceptanceController(context: ControllerContext): void {
  const { store, fleet, report } = context
  const loop = startLoop(context, 'acceptance', 4, async (name) => {
    const [machine, refusal] = [await store.get('Machine', name), fleet.refusalOf(name)]
    if (!machine || recordedRefusal(machine) === refusal?.message) return
    await modify(store, { kind: 'Machine', key: name, part: 'status' }, (current) => {
      const { conditions } = (current.status ??= {})
      current.status.conditions = refusal
        ? withCondition(conditions, { type: ACCEPTED, status: 'False', ...refusal })
        : conditions?.filter(({ type }) => type !== ACCEPTED)
    })
    const about = { service: 'machines', machine: name }
    if (refusal) report({ ...about, type: 'refused', level: 'warn', message: `it is not served: ${refusal.message}` })
    else report({ ...about, type: 'accepted', level: 'info', message: 'it is served again' })
  })
  context.watchMachines((name, own) => {
    if (own && recordedRefusal(own) !== fleet.refusalOf(name)?.message) loop.enqueue(name)
  })
}
