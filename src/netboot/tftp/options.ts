import { blocksPerChunk } from './blocks.ts'

const MIN_BLOCK_SIZE = 8
const MAX_BLOCK_SIZE = 65_464
const DEFAULT_BLOCK_SIZE = 512
const MAX_WINDOW_SIZE = 64

export interface Terms {
  blockSize: number
  windowSize: number
  /** The client's choice of retransmission interval, where it made one. */
  timeoutMs: number | undefined
  /** What the OACK says. When empty there is no OACK, and the first block answers the request. */
  accepted: Map<string, number>
}

/** Settles blksize (RFC 2348), timeout and tsize (2349) and windowsize (7440). Anything else is left unanswered. */
export function negotiate(asked: Map<string, string>, size: number | undefined, maxBlockSize: number): Terms {
  const accepted = new Map<string, number>()
  function settle(option: string, answer: (value: number) => number | undefined): number | undefined {
    const text = asked.get(option) ?? ''
    const value = /^\d+$/.test(text) ? answer(Number(text)) : undefined
    if (value !== undefined) accepted.set(option, value)
    return value
  }

  // curl fails on "tsize 0", and an empty file needs no room set aside.
  settle('tsize', () => size || undefined)
  const blockSize =
    settle('blksize', (value) =>
      value < MIN_BLOCK_SIZE ? undefined : Math.min(value, maxBlockSize, MAX_BLOCK_SIZE),
    ) ?? DEFAULT_BLOCK_SIZE
  const seconds = settle('timeout', (value) => (value >= 1 && value <= 255 ? value : undefined))
  const maxWindowSize = Math.min(MAX_WINDOW_SIZE, blocksPerChunk(blockSize))
  const windowSize = settle('windowsize', (value) => (value < 1 ? undefined : Math.min(value, maxWindowSize))) ?? 1
  return { blockSize, windowSize, timeoutMs: seconds && seconds * 1000, accepted }
}
