import { Counter, Gauge, Histogram, type Registry } from 'prom-client'

export type ReconcileResult = 'success' | 'requeue' | 'error' | 'terminal' | 'cancelled'

export interface LoopLoad {
  queued: number
  active: number
  workers: number
}

const DURATION_BUCKETS = [0.005, 0.025, 0.1, 0.5, 1, 5, 15, 60, 300, 1800]

/** The series that every loop of a server shares; make it once for a registry. */
export class LoopMetrics {
  readonly #loops = new Map<string, () => LoopLoad>()
  readonly #reconciles: Counter
  readonly #duration: Histogram

  constructor(registry: Registry) {
    const shared = { labelNames: ['controller'], registers: [registry] }
    this.#reconciles = new Counter({
      ...shared,
      name: 'metalman_reconciles_total',
      help: 'Reconciles that have ended, by controller and result',
      labelNames: ['controller', 'result'],
    })
    this.#duration = new Histogram({
      ...shared,
      name: 'metalman_reconcile_duration_seconds',
      help: 'How long reconciles took',
      buckets: DURATION_BUCKETS,
    })
    const gauge = (name: string, help: string, field: keyof LoopLoad): void => {
      const collect = (): void => {
        series.reset()
        for (const [controller, read] of this.#loops) series.set({ controller }, read()[field])
      }
      const series: Gauge = new Gauge({ ...shared, name, help, collect })
    }
    gauge('metalman_reconcile_queue_depth', 'Keys that are due and wait for a worker', 'queued')
    gauge('metalman_reconcile_active_workers', 'Reconciles under way', 'active')
    gauge('metalman_reconcile_workers', 'Most reconciles that may run at once', 'workers')
  }

  /** Reads the loop's load at each scrape, until disposed. */
  track(controller: string, read: () => LoopLoad): Disposable {
    this.#loops.set(controller, read)
    return {
      [Symbol.dispose]: () => {
        if (this.#loops.get(controller) === read) this.#loops.delete(controller)
      },
    }
  }

  record(controller: string, result: ReconcileResult, seconds: number): void {
    this.#reconciles.inc({ controller, result })
    this.#duration.observe({ controller }, seconds)
  }
}
