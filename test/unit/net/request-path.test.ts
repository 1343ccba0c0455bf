import fc from 'fast-check'
import { normaliseRequestPath } from '../../../src/net/request-path.ts'

const normalise = (name: string) => normaliseRequestPath(Buffer.from(name, 'latin1'))

test.each([
  ['//a///b/', 'a/b'],
  ['\\a\\.\\b', 'a/b'],
  ['a/../b', 'b'],
  ['ipxe.efi\xff', 'ipxe.efi'],
  ['caf\xc3\xa9 100%', 'café 100%'],
  ['..a/b..', '..a/b..'],
  ['/', ''],
])('%j means %j', (name, path) => {
  expect(normalise(name)).toEqual({ path })
})

test.each([
  ['../a', 'outside'],
  ['a\\..\\..\\b', 'outside'],
  ['..\xff', 'outside'],
  ['\xc0\xae\xc0\xae/a', 'UTF-8'],
  ['a\0b', 'control'],
  ['a\nb', 'control'],
])('%j is refused', (name, reason) => {
  expect(normalise(name)).toEqual({ refusal: expect.stringContaining(reason) })
})

test('a name may be 1024 bytes long and no longer', () => {
  expect(normalise('a'.repeat(1024))).toHaveProperty('path')
  expect(normalise('a'.repeat(1025))).toEqual({ refusal: 'the name is longer than 1024 bytes' })
})

test('no accepted name has an empty segment, a dot segment or a backslash', () => {
  const names = fc.array(fc.constantFrom('/', '\\', '.', '..', 'a', '\xff'), { maxLength: 12 })
  const isSafe = (parts: string[]) => {
    const result = normalise(parts.join(''))
    return 'refusal' in result || result.path === '' || !/\\|(^|\/)\.{0,2}(\/|$)/.test(result.path)
  }
  fc.assert(fc.property(names, isSafe), { seed: 21, numRuns: 2000 })
})
