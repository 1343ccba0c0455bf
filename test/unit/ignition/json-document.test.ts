import fc from 'fast-check'
import { jsonDocument } from '../../../src/ignition/json-document.ts'

function read(text) {
  const faults = []
  const document = jsonDocument(text, 'a.ign', (position, message) => faults.push(`${position}: ${message}`))
  return { document, faults }
}

test.each([
  ['{\n  "a": 1,\n}', '3:1: JSON allows no comma before "}"'],
  ['{"a": 1,\n "\\u0061": 2}', '2:2: "a" appears twice'],
  ['{"a": 1 "b": 2}', '1:9: invalid JSON; expected "," or "}"'],
  ['{"a": secret}', '1:7: invalid JSON; expected a value'],
  ['{"mode": 0644}', '1:10: a JSON number cannot start with 0; write a mode in decimal, such as 420 for 0644'],
  ['{"a": [1', '1:9: the JSON ends early; expected "," or "]"'],
  ['{ // note\n}', '1:3: JSON has no comments'],
  ['{"a": "x\ny"}', '1:9: this string is not closed; write a line break as \\n and a tab as \\t'],
  ['{"a": "\\x"}', '1:8: JSON has no such escape; write a backslash as \\\\'],
  ['{} {}', '1:4: invalid JSON; expected the end of the file'],
  ['{“a”: 1}', '1:2: invalid JSON; expected a key in double quotes, not a typographic space or quote'],
])('%j is refused with its position', (text, fault) => {
  expect(read(text)).toEqual({ document: undefined, faults: [`a.ign:${fault}`] })
})

test('a field is located at its key, and a missing one at what encloses it', () => {
  const { document } = read('\n{"a": [\n  1,\n  {"b": 2}\n]}')
  const paths = [[], ['a', 0], ['a', 1, 'b'], ['a', 1, 'c', 'd']]
  expect(paths.map(document.locate)).toEqual(['a.ign:2:1', 'a.ign:3:3', 'a.ign:4:4', 'a.ign:4:3'])
})

test('damaged or not, a text is accepted exactly when JSON.parse accepts it, repeated keys aside', () => {
  const damage = fc.constantFrom('', ',', '"', '\\', '0', '-', '.', 'e', '}', ']', ':', ' ', '\t', '\n', '\u00a0')
  const property = fc.property(fc.json({ maxDepth: 4 }), fc.nat(), fc.nat(1), damage, (json, at, cut, insert) => {
    const text = json.slice(0, at % json.length) + insert + json.slice((at % json.length) + cut)
    const { document, faults } = read(text)
    fc.pre(!faults[0]?.endsWith('appears twice'))
    if (document) expect(document.value).toEqual(JSON.parse(text))
    else expect(() => JSON.parse(text)).toThrow()
  })
  fc.assert(property, { seed: 1, numRuns: 1000 })
})
