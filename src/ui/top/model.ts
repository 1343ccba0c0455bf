// The state of `top`, and what each key does to it.
import type { Key } from 'ink'
import type { Machine } from '../../api/machine-schema.ts'
import type { MachineOperation } from '../../api/operation-schema.ts'
import { describeError } from '../../common/errors.ts'
import type { Explanation } from '../../diagnosis/explain.ts'
import type { Store } from '../../store/store.ts'
import { printable } from '../views/table.ts'
import { type FleetRow, fleetRows, matchesFilter } from './rows.ts'
import { fleetLines, FRAME_LINES, type Line, machineLines, type Size } from './screen.ts'

export class TopModel {
  readonly machines: Map<string, Machine> = new Map()
  readonly operations: Map<string, MachineOperation> = new Map()
  /** The machine whose timeline is open, and that timeline once it has been read. */
  opened: { name: string; explanation?: Explanation; back: number } | undefined
  /** Why the view is out of date, if it is. */
  problem: string | undefined
  visible: FleetRow[] = []
  #filter: string
  #isTyping = false
  #rows: FleetRow[] = []
  /** By name, so that it stays with its machine when the order changes. */
  #selected: string | undefined
  #first = 0
  #page = 1

  constructor(filter: string) {
    this.#filter = filter
  }

  /** Keeps the model up to date for as long as the store is open. */
  async follow(store: Store, matches: (labels: Machine['metadata']['labels']) => boolean): Promise<void> {
    await store.watch('Machine', {
      onHealth: (error) => void (this.problem = error ? `out of date: ${describeError(error)}` : undefined),
      onEvent: ({ type, resource }) => {
        if (type === 'put' && matches(resource.metadata.labels)) this.machines.set(resource.metadata.name, resource)
        else this.machines.delete(resource.metadata.name)
      },
    })
    await store.watch('MachineOperation', {
      onEvent: ({ type, resource }) => {
        if (type === 'put') this.operations.set(resource.metadata.name, resource)
        else this.operations.delete(resource.metadata.name)
      },
    })
  }

  rows(power: ReadonlyMap<string, string>): FleetRow[] {
    const all = fleetRows(this.machines, this.operations.values(), power)
    return this.#filter ? all.filter((row) => matchesFilter(row, this.machines.get(row.name), this.#filter)) : all
  }

  /** The last line is the footer. */
  draw(size: Size, power: ReadonlyMap<string, string>): Line[] {
    this.#page = Math.max(1, size.rows - FRAME_LINES)
    const { opened } = this
    if (opened?.explanation) {
      const { lines, back } = machineLines(opened.explanation, size, opened.back)
      opened.back = back
      return [...lines, this.#footer('↑↓ scroll  esc back  q quit')]
    }
    this.#rows = this.rows(power)
    const at = this.#position()
    this.#first = Math.max(0, at - this.#page + 1, Math.min(this.#first, at, this.#rows.length - this.#page))
    this.visible = this.#rows.slice(this.#first, this.#first + this.#page)
    const view = { first: this.#first, count: this.#page, selected: this.#rows[at]?.name }
    const filter = this.#filter && `/${printable(this.#filter)}  esc clear  `
    const keys = `${filter}↑↓ move  enter timeline  / filter  q quit`
    return [
      ...fleetLines(this.#rows, this.machines.size, view),
      this.#footer(this.#isTyping ? `/${printable(this.#filter)}_` : keys),
    ]
  }

  /** False to quit. */
  press(input: string, key: Key): boolean {
    if (key.ctrl && input === 'c') return false
    if (this.#isTyping) this.#type(input, key)
    else if (input === 'q') return false
    else if (this.opened && (key.escape || key.return)) this.opened = undefined
    else if (this.opened) this.opened.back = Math.max(0, this.opened.back - this.#steps(input, key))
    else if (key.escape) this.#filter = ''
    else if (input.startsWith('/')) {
      this.#isTyping = true
      this.#type(input.slice(1), key)
    } else {
      const at = Math.max(0, Math.min(this.#rows.length - 1, this.#position() + this.#steps(input, key)))
      this.#selected = this.#rows[at]?.name
      if (key.return && this.#selected) this.opened = { name: this.#selected, back: 0 }
    }
    return true
  }

  #footer(text: string): Line {
    return this.problem ? { text: printable(this.problem), style: 'attention' } : { text, style: 'dim' }
  }

  #position(): number {
    return Math.max(
      0,
      this.#rows.findIndex(({ name }) => name === this.#selected),
    )
  }

  #steps(input: string, key: Key): number {
    if (key.home || input === 'g') return -Number.MAX_SAFE_INTEGER
    if (key.end || input === 'G') return Number.MAX_SAFE_INTEGER
    const lines = Number(key.downArrow || input === 'j') - Number(key.upArrow || input === 'k')
    return lines + (Number(key.pageDown) - Number(key.pageUp)) * this.#page
  }

  #type(input: string, key: Key): void {
    if (key.escape) this.#filter = ''
    else if (key.backspace || key.delete) this.#filter = this.#filter.slice(0, -1)
    else if (!key.ctrl) this.#filter += input.replace(/\p{Cc}/gu, '')
    // Pasted text arrives in one piece, with its line break.
    if (key.escape || key.return || input.includes('\r')) this.#isTyping = false
  }
}
