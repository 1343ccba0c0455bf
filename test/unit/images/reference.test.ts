import fc from 'fast-check'
import { InputError } from '../../../src/common/errors.ts'
import { absoluteImageReference, formatImageReference, parseImageReference } from '../../../src/images/reference.ts'

const digest = `sha256:${'a'.repeat(64)}`

test.each([
  ['debian', 'docker.io/library/debian:latest'],
  ['debian:13', 'docker.io/library/debian:13'],
  ['team/boot', 'docker.io/team/boot:latest'],
  ['index.docker.io/debian', 'docker.io/library/debian:latest'],
  ['localhost/boot', 'localhost/boot:latest'],
  ['Registry.Example:5000/a/b__c-d:V1.2', 'registry.example:5000/a/b__c-d:V1.2'],
  ['[fd00::1]:5000/boot', '[fd00::1]:5000/boot:latest'],
  [`r.example/boot@${digest}`, `r.example/boot@${digest}`],
  [`r.example/boot:v1@${digest}`, `r.example/boot:v1@${digest}`],
])('%s is spelt out as %s', (text, full) => {
  expect(formatImageReference(parseImageReference(text))).toBe(full)
})

test('only a colon in the last part of a layout path starts a tag', () => {
  expect(parseImageReference('oci:/a:b/c:v1')).toEqual({ kind: 'oci', path: '/a:b/c', tag: 'v1' })
  expect(parseImageReference('oci:/a:b/c')).toEqual({ kind: 'oci', path: '/a:b/c' })
  expect(parseImageReference('dir:/a b:c')).toEqual({ kind: 'dir', path: '/a b:c' })
})

test.each([
  ['', /is empty/],
  ['dir:', /names no folder/],
  ['./boot', /is a path/],
  ['https://r.example/boot', /is a URL/],
  ['Team/boot', /invalid name/],
  ['r.example/Boot', /invalid name/],
  ['r.example/a/../b', /invalid name/],
  ['r.example:99999/boot', /host or port/],
  ['boot:', /invalid tag/],
  ['boot@sha256:abc', /invalid digest/],
  ['boot\n', /control character/],
])('%j is refused', (text, fault) => {
  expect(() => parseImageReference(text)).toThrow(fault)
})

test.each(['me:hunter2@r.example/boot', 'https://me:hunter2@r.example/boot'])(
  'the password in %s is not echoed',
  (text) => {
    expect(() => parseImageReference(text)).toThrow(/^(?!.*hunter2)/)
  },
)

test.each([
  ['dir:boot', 'dir:/base/boot'],
  ['oci:../layout:v1', 'oci:/layout:v1'],
  ['oci:a:b/', 'oci:/base/a:b/'],
  ['./disk.img', '/base/disk.img'],
  ['debian:13', 'debian:13'],
  ['https://example.com/disk.img', 'https://example.com/disk.img'],
])('%s is anchored as %s', (text, anchored) => {
  expect(absoluteImageReference(text, '/base')).toBe(anchored)
})

test('any text is either refused as input, or means the same when spelt out', () => {
  const piece = fc.constantFrom('a', 'B', '5', '.', '/', ':', '-', '_', '@', 'oci:', 'dir:', 'r.example/', digest)
  const property = fc.property(fc.array(piece, { maxLength: 8 }), (pieces) => {
    let parsed
    try {
      parsed = parseImageReference(pieces.join(''))
    } catch (error) {
      return expect(error).toBeInstanceOf(InputError)
    }
    expect(parseImageReference(formatImageReference(parsed))).toEqual(parsed)
  })
  fc.assert(property, { seed: 1, numRuns: 3000 })
})
