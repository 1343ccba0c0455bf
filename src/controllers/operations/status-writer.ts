import { setTimeout as sleep } from 'node:timers/promises'
import type { MachineOperation, OperationStatus } from '../../api/operation-schema.ts'
import { OperatorError } from '../../common/errors.ts'
import { modify } from '../../store/modify.ts'
import type { Store } from '../../store/store.ts'

const GATHER_MS = 10

type Edit = (status: OperationStatus) => void

interface Batch {
  edits: Edit[]
  written: Promise<MachineOperation>
}

/** Writes operations' status. Hundreds of targets share one record, so edits that arrive together go out together. */
export class StatusWriter {
  readonly #store: Store
  readonly #onWritten: (operation: MachineOperation) => void
  /** By uid: the batch that still takes edits, and the last write begun. */
  readonly #open = new Map<string, Batch>()
  readonly #latest = new Map<string, Promise<unknown>>()

  constructor(store: Store, onWritten: (operation: MachineOperation) => void) {
    this.#store = store
    this.#onWritten = onWritten
  }

  /** Resolves once the edit is durable. It may run more than once. Fails with `not-found` if the operation is gone. */
  write({ metadata: { name, uid = '' } }: MachineOperation, edit: Edit): Promise<MachineOperation> {
    let batch = this.#open.get(uid)
    if (!batch) {
      const edits: Edit[] = []
      const written = this.#flushAfter(this.#latest.get(uid), name, uid, edits)
      const settled: Promise<unknown> = written
        .catch(() => undefined)
        .then(() => this.#latest.get(uid) === settled && this.#latest.delete(uid))
      this.#latest.set(uid, settled)
      this.#open.set(uid, (batch = { edits, written }))
    }
    batch.edits.push(edit)
    return batch.written
  }

  async #flushAfter(earlier: unknown, name: string, uid: string, edits: Edit[]): Promise<MachineOperation> {
    await earlier
    await sleep(GATHER_MS)
    this.#open.delete(uid)
    const stored = await modify(this.#store, { kind: 'MachineOperation', key: name, part: 'status' }, (operation) => {
      if (operation.metadata.uid !== uid) throw new OperatorError('replaced', `operation "${name}" was created anew`)
      const status = (operation.status ??= { phase: 'Pending' })
      for (const edit of edits) edit(status)
    })
    this.#onWritten(stored)
    return stored
  }
}
