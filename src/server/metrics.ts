import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client'
import type { ServerEvent } from '../common/report.ts'
import { uses } from '../net/shortcuts.ts'

interface Tally {
  events: number
  bytes: number
}

/** Prometheus series. Labels come from fixed sets of words, never from a packet. */
export class Metrics {
  readonly registry: Registry = new Registry()
  /** Plain numbers until a scrape, because prom-client hashes the labels at every increment. */
  readonly #tallies = new Map<string, Map<string, Tally>>()

  constructor() {
    collectDefaultMetrics({ register: this.registry })
    const events = new Counter({
      name: 'metalman_events_total',
      help: 'Boot steps, refusals and failures, by service and type',
      labelNames: ['service', 'type'],
      registers: [this.registry],
      collect: () => this.#drain('events', (service, type, amount) => events.inc({ service, type }, amount)),
    })
    const bytes = new Counter({
      name: 'metalman_sent_bytes_total',
      help: 'File bytes sent, by service',
      labelNames: ['service'],
      registers: [this.registry],
      collect: () => this.#drain('bytes', (service, _type, amount) => bytes.inc({ service }, amount)),
    })
    const shortcuts: Counter = new Counter({
      name: 'metalman_shortcut_uses_total',
      help: 'Uses of the system calls that save time, by shortcut',
      labelNames: ['shortcut'],
      registers: [this.registry],
      collect() {
        shortcuts.reset()
        for (const [shortcut, count] of Object.entries(uses)) shortcuts.inc({ shortcut }, count)
      },
    })
  }

  count({ service, type, bytes = 0 }: ServerEvent): void {
    let byType = this.#tallies.get(service)
    if (!byType) this.#tallies.set(service, (byType = new Map()))
    let tally = byType.get(type)
    if (!tally) byType.set(type, (tally = { events: 0, bytes: 0 }))
    tally.events += 1
    tally.bytes += bytes
  }

  /** A gauge that is read at each scrape. */
  gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({ name, help, registers: [this.registry], collect: () => gauge.set(read()) })
  }

  /** Gives the function that counts one event under a value of the label. */
  counter(name: string, help: string, label: string): (value: string) => void {
    const counter = new Counter({ name, help, labelNames: [label], registers: [this.registry] })
    return (value) => counter.inc({ [label]: value })
  }

  /** Gives the function that records one measurement. */
  histogram(name: string, help: string, buckets: number[]): (value: number) => void {
    const histogram = new Histogram({ name, help, buckets, registers: [this.registry] })
    return (value) => histogram.observe(value)
  }

  #drain(field: keyof Tally, add: (service: string, type: string, amount: number) => void): void {
    for (const [service, byType] of this.#tallies) {
      for (const [type, tally] of byType) {
        if (tally[field] > 0) add(service, type, tally[field])
        tally[field] = 0
      }
    }
  }
}
