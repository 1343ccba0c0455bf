import fc from 'fast-check'
import { renderSources } from '../../../../src/ignition/render.ts'
import { contentsOf } from './support.ts'

const HEAD = 'variant: fcos\nversion: 1.5.0\nstorage:\n files:\n - path: /a\n   contents:\n    inline: '
const render = (text) => renderSources([{ name: 'a.bu', text }]).config
const contents = (block) => contentsOf(render(HEAD + block).storage.files[0].contents).toString()

// Each answer is Butane's.
test.each([
  ['|\n      abc', 'abc'],
  ['|\n      abc\n', 'abc\n'],
  ['|+ # keep\n      a\n\n      b  ', 'a\n\nb  '],
  ['>\n      a\n      b', 'a b'],
  ['&x !!str |2-\n      a\n       b', 'a\n b'],
  ['|\n      a\n      # in the block', 'a\n# in the block'],
  ['|\n      a\n# after the block', 'a\n'],
  ['|+\n      a\n  ', 'a\n'],
  ['|\n      a\n        ', 'a\n  '],
  ['|', ''],
  ['"|\\n"', '|\n'],
])('a file that ends in %j holds %j', (block, expected) => {
  expect(contents(block)).toBe(expected)
})

test('a last block holds exactly the lines that were written', () => {
  const line = fc.stringMatching(/^[a-z#|>:'"é-][ -~]{0,8}$/)
  const property = fc.property(
    fc.array(line, { minLength: 1, maxLength: 4 }),
    fc.constantFrom('', '\n'),
    (lines, end) => {
      expect(contents(`|${lines.map((text) => `\n      ${text}`).join('')}${end}`)).toBe(lines.join('\n') + end)
    },
  )
  fc.assert(property, { seed: 1, numRuns: 100 })
})

test('a MachineConfig gains the line break, as it does through kubectl', () => {
  const head = 'kind: MachineConfig\nmetadata: {name: a}\nspec:\n config:\n  ignition: {version: 3.2.0}\n'
  const { systemd } = render(`${head}  systemd:\n   units:\n   - name: a.service\n     contents: |\n      [Unit]`)
  expect(systemd.units[0].contents).toBe('[Unit]\n')
})
