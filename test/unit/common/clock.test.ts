import { jest } from '@jest/globals'
import { steadyNow } from '../../../src/common/clock.ts'

test.each<[string, { now(): number }]>([
  ['a step of the clock', Date],
  ['a pause of the process', performance],
])('%s uses up no time limit', (_, source) => {
  const before = steadyNow()
  const jump = jest.spyOn(source, 'now').mockReturnValue(source.now() + 3_600_000)
  const after = steadyNow()
  jump.mockRestore()

  expect(after - before).toBeLessThan(60_000)
})
