import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import pLimit from 'p-limit'
import { errorCode, errorMessage } from '../../common/errors.ts'
import type { Report } from '../../common/report.ts'

const run = (program: string, words: string[]): Promise<unknown> =>
  promisify(execFile)(program, words, { timeout: 5000 })

/**
 * An address that the leader holds, so that machines in mid-install find its successor where they left it.
 * The kernel is told to drop it when the lead ends, which also covers a leader that is killed.
 */
export class FloatingAddress implements AsyncDisposable {
  readonly #address: string
  readonly #interfaceName: string
  readonly #report: Report
  readonly #lock = pLimit(1)
  #heldUntil = 0

  constructor(address: string, interfaceName: string, report: Report) {
    this.#address = address
    this.#interfaceName = interfaceName
    this.#report = report
  }

  holdFor(ms: number): void {
    const until = performance.now() + ms
    this.#lock(() => this.#hold(until)).catch((error: unknown) => {
      const cause = errorCode(error) === 'ENOENT' ? 'install iproute2' : errorMessage(error).trim().split('\n').at(-1)
      const message = `cannot put ${this.#address} on ${this.#interfaceName}: ${cause}`
      this.#report({ service: 'leader', type: 'no-floating-ip', level: 'error', message })
    })
  }

  problem(): string | undefined {
    return performance.now() < this.#heldUntil ? undefined : `${this.#address} is not on ${this.#interfaceName}`
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#lock(async () => {
      this.#heldUntil = 0
      await this.#change('delete').catch(() => undefined)
    })
  }

  #change(verb: string, ...more: string[]): Promise<unknown> {
    return run('ip', ['address', verb, `${this.#address}/32`, 'dev', this.#interfaceName, ...more])
  }

  async #hold(until: number): Promise<void> {
    const seconds = String(Math.ceil((until - performance.now()) / 1000))
    if (Number(seconds) < 1) return
    const isNew = this.problem() !== undefined
    await this.#change('replace', 'valid_lft', seconds, 'preferred_lft', seconds)
    this.#heldUntil = until
    // Without arping, neighbours notice the move when their caches run out.
    if (isNew) run('arping', ['-U', '-c', '2', '-I', this.#interfaceName, this.#address]).catch(() => undefined)
  }
}
