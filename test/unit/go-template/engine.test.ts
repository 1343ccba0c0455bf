import fc from 'fast-check'
import { CASES, RECENT_CASES, REFUSED } from '../../support/template-cases.ts'
import { renderSample } from '../../support/template-engine.ts'
import { fragments, numberLiterals, printfCalls, programs } from '../../support/template-generators.ts'

const seeded = { seed: 1, numRuns: 500 }

test.each([...CASES, ...RECENT_CASES])('%s', (_title, source, output) => {
  expect(renderSample(source)?.toString('latin1')).toBe(Buffer.from(output).toString('latin1'))
})

test.each(REFUSED)('%s is refused', (source) => {
  expect(renderSample(source)).toBeNull()
})

test('any template renders or is refused, the same way twice', () => {
  const sources = fc.oneof(programs(true), printfCalls, numberLiterals, fragments)
  fc.assert(
    fc.property(sources, (source) => expect(renderSample(source)).toEqual(renderSample(source))),
    seeded,
  )
})

test('any bytes outside actions pass through', () => {
  const texts = fc.uint8Array().map((bytes) => Buffer.from(bytes))
  fc.assert(
    fc.property(texts, (text) => text.includes('{{') || renderSample(text)!.equals(text)),
    seeded,
  )
})

test('any bytes come back from their quoted form', () => {
  fc.assert(
    fc.property(fc.uint8Array(), (bytes) => {
      const escaped = Buffer.from(bytes).toString('hex').replace(/../g, '\\x$&')
      const quoted = renderSample(`{{yamlQuote "${escaped}"}}`)!.toString()
      return renderSample(`{{${quoted}}}`)!.equals(bytes)
    }),
    seeded,
  )
})
