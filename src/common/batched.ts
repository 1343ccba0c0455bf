import pLimit, { type LimitFunction } from 'p-limit'

interface Queue<Item, Result> {
  lock: LimitFunction
  /** The batch that still takes items. */
  open?: { items: Item[]; written: Promise<Result> }
}

/**
 * Items of one key that arrive before `gather` ends share one `write` and its outcome. A key's writes never overlap.
 * `gather` must not fail.
 */
export function batched<Item, Result>(
  gather: (key: string) => Promise<void>,
  write: (items: [Item, ...Item[]]) => Promise<Result>,
): (key: string, item: Item) => Promise<Result> {
  const queues = new Map<string, Queue<Item, Result>>()
  return (key, item) => {
    const queue = queues.get(key) ?? { lock: pLimit(1) }
    queues.set(key, queue)
    if (queue.open) {
      queue.open.items.push(item)
      return queue.open.written
    }
    const items: [Item, ...Item[]] = [item]
    const written = queue.lock(async () => {
      await gather(key)
      queue.open = undefined
      return write(items).finally(() => queue.open ?? queues.delete(key))
    })
    queue.open = { items, written }
    return written
  }
}
