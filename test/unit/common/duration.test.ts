import fc from 'fast-check'
import { formatDuration, parseDuration } from '../../../src/common/duration.ts'

test.each([
  ['0', 0],
  ['90s', 90_000],
  ['1h30m', 5_400_000],
  ['1.5h', 5_400_000],
  ['250ms', 250],
])('%s is %d ms', (text, ms) => expect(parseDuration(text)).toBe(ms))

test.each(['', '10', '1h banana', '-5s', '5 s', '1d', 's', '999999999h'])('"%s" is refused', (text) => {
  expect(() => parseDuration(text)).toThrow(expect.objectContaining({ code: 'bad-duration', exitCode: 2 }))
})

test('whole seconds survive formatting and parsing', () => {
  const property = fc.property(fc.nat(10_000_000), (seconds) => {
    expect(parseDuration(formatDuration(seconds * 1000))).toBe(seconds * 1000)
  })
  fc.assert(property, { seed: 1 })
})
