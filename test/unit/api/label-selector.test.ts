import fc from 'fast-check'
import { formatLabelSelector, matchesLabelSelector, parseSelector, toLabelSelector } from '../../../src/api/selector.ts'

test('equalities become matchLabels, and a second one on the same key is not lost', () => {
  expect(toLabelSelector('rack=a,rack==b,row notin (1,2),gpu,!spare')).toEqual({
    matchLabels: { rack: 'a' },
    matchExpressions: [
      { key: 'rack', operator: 'In', values: ['b'] },
      { key: 'row', operator: 'NotIn', values: ['1', '2'] },
      { key: 'gpu', operator: 'Exists' },
      { key: 'spare', operator: 'DoesNotExist' },
    ],
  })
})

test('an empty selector matches nothing, and a comparison of numbers is refused', () => {
  expect(matchesLabelSelector({ matchLabels: {} }, { rack: 'a' })).toBe(false)
  expect(() => toLabelSelector('row>3')).toThrow('cannot be stored')
})

test('the text and the object form select the same machines', () => {
  const key = fc.constantFrom('rack', 'a.b/c', 'constructor')
  const term = fc.tuple(key, fc.constantFrom('K', '!K', 'K=a', 'K=', 'K!=b', 'K in (a,b)', 'K notin (a,)'))
  const labels = fc.dictionary(key, fc.constantFrom('a', 'b', ''))
  const property = fc.property(fc.array(term, { minLength: 1, maxLength: 3 }), labels, (terms, machine) => {
    const text = terms.map(([name, form]) => form.replace('K', name)).join()
    const selector = toLabelSelector(text)
    const expected = parseSelector(text)(machine)
    expect(matchesLabelSelector(selector, machine)).toBe(expected)
    expect(parseSelector(formatLabelSelector(selector))(machine)).toBe(expected)
  })
  fc.assert(property, { seed: 4, numRuns: 500 })
})
