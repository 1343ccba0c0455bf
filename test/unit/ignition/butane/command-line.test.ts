import fc from 'fast-check'
import { InputError } from '../../../../src/common/errors.ts'
import { parseCommandLine } from '../../../../src/ignition/butane/command-line.ts'

test.each([
  ['-scrp a.bu', { strict: true, check: true, raw: true, pretty: true, input: 'a.bu' }],
  ['a.bu -psd files -oout', { pretty: true, strict: true, 'files-dir': 'files', output: 'out', input: 'a.bu' }],
  ['-d=. --output=x --input a.bu', { 'files-dir': '.', output: 'x', input: 'a.bu' }],
  ['-s --strict=false -cp=0 --raw=TRUE', { strict: false, check: true, pretty: false, raw: true }],
  ['-o a -o b --files-dir=', { output: 'b' }],
  ['--color a.bu --colour=never --raw-errors -D', { input: 'a.bu', 'raw-errors': true, debug: true }],
  ['--var a=1 --var=b==2', { vars: ['a=1', 'b==2'] }],
  ['-V -h -- -s=1', { version: true, help: true, input: '-s=1' }],
])('%s', (line, expected) => {
  expect(parseCommandLine(line.split(' '))).toEqual({ vars: [], ...expected })
})

test.each([
  ['a.bu b.bu', 'butane takes one input file'],
  ['--input a.bu b.bu', 'butane takes one input file'],
  ['--strct', 'there is no flag --strct'],
  ['-sx', 'there is no flag -x'],
  ['--constructor', 'there is no flag --constructor'],
  ['a.bu -d', '-d needs a value'],
  ['--strict=maybe', '--strict takes true or false'],
])('%s is refused', (line, message) => {
  expect(() => parseCommandLine(line.split(' '))).toThrow(message)
})

test('any words give a command line or a usage error', () => {
  const word = fc.stringMatching(/^-{0,2}(?:[scdoV=x]{0,3}|var|color|input)(?:=[01a]?)?$/)
  const property = fc.property(fc.array(word, { maxLength: 5 }), (words) => {
    try {
      return Array.isArray(parseCommandLine(words).vars)
    } catch (error) {
      return error instanceof InputError && error.code === 'bad-usage'
    }
  })
  fc.assert(property, { seed: 1, numRuns: 500 })
})
