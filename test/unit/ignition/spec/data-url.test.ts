import fc from 'fast-check'
import { dataUrl, dataUrlFault, decodeDataUrl } from '../../../../src/ignition/spec/data-url.ts'
import { SEEDED } from './support.ts'

test('the shorter encoding is chosen', () => {
  expect(dataUrl('')).toBe('data:,')
  expect(dataUrl('a b#é\n')).toBe('data:,a%20b%23%C3%A9%0A')
  expect(dataUrl(new Uint8Array(6))).toBe('data:;base64,AAAAAAAA')
})

test("any bytes survive both our decoder and Node's", async () => {
  const contents = fc.oneof(fc.uint8Array(), fc.string(), fc.string({ unit: 'grapheme' }))
  await fc.assert(
    fc.asyncProperty(contents, async (content) => {
      const url = dataUrl(content)
      expect(decodeDataUrl(url)).toEqual(Buffer.from(content))
      expect(Buffer.from(await (await fetch(url)).arrayBuffer())).toEqual(Buffer.from(content))
    }),
    SEEDED,
  )
})

test.each(['data:text/plain;charset=utf-8;base64,YSti', 'data:;name="x,y",a+b', 'data:x-any/%,a%2bb'])(
  '%s is decoded',
  (url) => expect(decodeDataUrl(url).toString()).toBe('a+b'),
)

test.each([
  ['data:,a b', /character 8 /],
  ['data:,a#b', /percent-encoded/],
  ['data:,é', /percent-encoded/],
  ['data:,100%', /%25/],
  ['data:;base64,YQ', /base64/],
  ['data:;base64,YQ==YQ==', /base64/],
  ['data:font/woff,a', /starts with/],
  ['data:;a=%,a', /starts with/],
  ['data:a', /starts with/],
])('%s is refused, as Ignition refuses it', (url, fault) => {
  expect(dataUrlFault(url)).toMatch(fault)
  expect(decodeDataUrl(url)).toBeUndefined()
})

test('many megabytes are decoded without exhausting the stack', () => {
  for (const byte of [0, 97]) expect(decodeDataUrl(dataUrl(Buffer.alloc(2 ** 23, byte))).length).toBe(2 ** 23)
})
