import { jest } from '@jest/globals'
import { ProgressLine } from '../../../src/ui/views/progress.ts'

beforeEach(() => void jest.useFakeTimers())
afterEach(() => void jest.useRealTimers())

function written(output: object, texts: string[], stepMs: number) {
  const writes: string[] = []
  {
    using line = new ProgressLine({ ...output, write: (text) => writes.push(text) }, {})
    for (const text of texts) {
      line.update(text)
      jest.advanceTimersByTime(stepMs)
    }
  }
  return writes
}

test('on a terminal the line is redrawn, cut to the width and cleared at the end', () => {
  expect(written({ isTTY: true, columns: 11 }, ['1%', '2%', 'a long name: 3%'], 60)).toEqual([
    '\r\x1b[K1%',
    '\r\x1b[K...ame: 3%',
    '\r\x1b[K',
  ])
})

test('elsewhere there is a plain line every five seconds, with no control characters', () => {
  expect(written({}, ['1%', '2%', '\x1b3%', '4%'], 3000)).toEqual(['1%\n', '\\x1b3%\n'])
})
