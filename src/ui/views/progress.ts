import { printable } from './table.ts'

interface Output {
  isTTY?: boolean
  columns?: number
  write(text: string): unknown
}

const REDRAW_MS = 100
const PLAIN_LINE_MS = 5000
const CLEAR_LINE = '\r\x1b[K'

/** One line that says how work is going: redrawn in place on a terminal, and elsewhere an occasional plain line. */
export class ProgressLine implements Disposable {
  readonly #output: Output
  readonly #isLive: boolean
  #shown: string | undefined
  #shownAt = -Infinity

  constructor(output: Output = process.stderr, env: NodeJS.ProcessEnv = process.env) {
    this.#output = output
    this.#isLive = output.isTTY === true && env.TERM !== 'dumb'
  }

  /** Cheap enough to call for every chunk; most calls print nothing. */
  update(text: string): void {
    const now = performance.now()
    if (text === this.#shown || now - this.#shownAt < (this.#isLive ? REDRAW_MS : PLAIN_LINE_MS)) return
    this.#shown = text
    this.#shownAt = now
    this.#output.write(this.#isLive ? `${CLEAR_LINE}${this.#fit(printable(text))}` : `${printable(text)}\n`)
  }

  /** A line that wraps cannot be redrawn. Its end is kept, since that is where the figures are. */
  #fit(line: string): string {
    const width = Math.max(4, (this.#output.columns || 80) - 1)
    return line.length <= width ? line : `...${line.slice(line.length - width + 3)}`
  }

  /** Clears the line, for whatever is printed next. */
  [Symbol.dispose](): void {
    if (this.#isLive && this.#shown !== undefined) this.#output.write(CLEAR_LINE)
    this.#shown = undefined
  }
}
