import type { Header } from 'tar-stream'

/** tar-stream gives null for a damaged binary size, and then waits for ever for that entry's end. */
export function checkSize({ size }: Header): void {
  if (!Number.isSafeInteger(size)) throw new Error('the size of an entry is damaged')
}
