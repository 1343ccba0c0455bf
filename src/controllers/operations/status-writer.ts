import type { MachineOperation, OperationStatus } from '../../api/operation-schema.ts'
import { batched } from '../../common/batched.ts'
import { OperatorError } from '../../common/errors.ts'
import { sleep } from '../../common/wait.ts'
import { modify } from '../../store/modify.ts'
import type { Store } from '../../store/store.ts'

const GATHER_MS = 10

interface Change {
  operation: MachineOperation
  edit: (status: OperationStatus) => void
}

/** Writes operations' status. Hundreds of targets share one record, so edits that arrive together go out together. */
export class StatusWriter {
  readonly #store: Store
  readonly #onWritten: (operation: MachineOperation) => void
  readonly #add = batched(() => sleep(GATHER_MS), this.#flush.bind(this))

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
    const stored = await modify(this.#store, { kind: 'MachineOperation', key: name, part: 'status' }, (operation) => {
      if (operation.metadata.uid !== uid) throw new OperatorError('replaced', `operation "${name}" was created anew`)
      const status = (operation.status ??= { phase: 'Pending' })
      for (const { edit } of changes) edit(status)
    })
    this.#onWritten(stored)
    return stored
  }
}
