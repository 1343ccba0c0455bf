import type { MachineOperation, OperationStatus } from '../../api/operation-schema.ts'
import { isFinished } from '../../api/operation.ts'
import { describeResource } from '../../api/resource.ts'
import { batched } from '../../common/batched.ts'
import { OperatorError } from '../../common/errors.ts'
import { sleep } from '../../common/wait.ts'
import { retryOnConflict } from '../../store/modify.ts'
import { peekOperation, type Store } from '../../store/store.ts'

/** A write costs more the more targets the record has. */
const GATHER_MS = { least: 10, forEachTarget: 0.04, longest: 500 }

interface Change {
  operation: MachineOperation
  /** It may put other targets in the list, but the ones that it finds there are shared. */
  edit: (status: OperationStatus) => void
}

/** Writes operations' status. Hundreds of targets share one record, so edits that arrive together go out together. */
export class StatusWriter {
  readonly #store: Store
  readonly #onWritten: (operation: MachineOperation) => void
  /** By uid, for the large operations that are under way. */
  readonly #gatherMs = new Map<string | undefined, number>()
  readonly #add = batched((uid) => sleep(this.#gatherMs.get(uid) ?? GATHER_MS.least), this.#flush.bind(this))

  constructor(store: Store, onWritten: (operation: MachineOperation) => void) {
    this.#store = store
    this.#onWritten = onWritten
  }

  /** Resolves once the edit is durable. It may run more than once. Fails with `not-found` if the operation is gone. */
  write(operation: MachineOperation, edit: Change['edit']): Promise<MachineOperation> {
    return this.#add(operation.metadata.uid ?? '', { operation, edit })
  }

  async #flush(changes: [Change, ...Change[]]): Promise<MachineOperation> {
    const { name, uid } = changes[0].operation.metadata
    const stored = await retryOnConflict(async () => {
      const operation = await peekOperation(this.#store, name)
      if (!operation) return undefined
      if (operation.metadata.uid !== uid) throw new OperatorError('replaced', `operation "${name}" was created anew`)
      const status: OperationStatus = { phase: 'Pending', ...operation.status }
      status.targets &&= [...status.targets]
      for (const { edit } of changes) edit(status)
      const resource = { ...operation, status }
      return (await this.#store.commit([{ action: 'update-status', resource }]))[0] as MachineOperation
    })
    if (!stored) throw new OperatorError('not-found', `there is no ${describeResource('MachineOperation', name)}`)
    const gatherMs = Math.min((stored.status?.targets?.length ?? 0) * GATHER_MS.forEachTarget, GATHER_MS.longest)
    if (gatherMs > GATHER_MS.least && !isFinished(stored)) this.#gatherMs.set(uid, gatherMs)
    else this.#gatherMs.delete(uid)
    this.#onWritten(stored)
    return stored
  }
}
