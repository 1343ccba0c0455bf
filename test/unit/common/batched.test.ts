import { jest } from '@jest/globals'
import { batched } from '../../../src/common/batched.ts'
import { sleep } from '../../../src/common/wait.ts'

beforeEach(() => void jest.useFakeTimers())
afterEach(() => void jest.useRealTimers())

/** It gathers for 10 ms and writes for 100. */
function slowWriter() {
  const begun: string[] = []
  const add = batched(
    () => sleep(10),
    async (items: string[]) => {
      begun.push(items.join('+'))
      await sleep(100)
      if (items.includes('bad')) throw new Error('refused')
      return items.join('+')
    },
  )
  return { add, begun }
}

test('items that arrive together share a write, and keys do not', async () => {
  const { add } = slowWriter()
  const results = Promise.all([add('one', 'a'), add('two', 'b'), add('one', 'c')])
  await jest.advanceTimersByTimeAsync(110)
  expect(await results).toEqual(['a+c', 'b', 'a+c'])
})

test('items that arrive during a write wait for its end', async () => {
  const { add, begun } = slowWriter()
  const seen: string[] = []
  for (const item of ['a', 'b', 'c', 'd', 'e']) {
    void add('one', item)
    await jest.advanceTimersByTimeAsync(50)
    seen.push(begun.join(' '))
  }
  expect(seen).toEqual(['a', 'a', 'a b+c', 'a b+c', 'a b+c d+e'])
})

test('a failed write fails its own items only', async () => {
  const { add } = slowWriter()
  const first = Promise.allSettled([add('one', 'a'), add('one', 'bad')])
  await jest.advanceTimersByTimeAsync(50)
  const next = add('one', 'b')
  await jest.advanceTimersByTimeAsync(500)
  expect({ first: (await first).map(({ status }) => status), next: await next }).toEqual({
    first: ['rejected', 'rejected'],
    next: 'b',
  })
})
