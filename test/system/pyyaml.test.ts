import fc from 'fast-check'
import { readUserData } from '../../src/first-boot/user-data.ts'
import { mustRun } from '../support/process.ts'
import { DROPPED_BY_PYYAML, READ_BY_PYYAML } from '../support/user-data-cases.ts'

const ASK = `import json, sys, yaml
def reads(text):
    try: return isinstance(yaml.safe_load(text), dict)
    except Exception: return False
print(json.dumps([reads(text) for text in json.load(sys.stdin)]))`

const readsInPython = async (texts: string[]): Promise<boolean[]> =>
  JSON.parse(await mustRun('/usr/bin/python3', ['-c', ASK], { input: JSON.stringify(texts) }))

function isAccepted(text: string) {
  try {
    return readUserData({ name: 'u', text: `#cloud-config\n${text}` }).length > 0
  } catch {
    return false
  }
}

test('PyYAML does with the listed cases what the lists say', async () => {
  expect(await readsInPython(DROPPED_BY_PYYAML)).not.toContain(true)
  expect(await readsInPython(READ_BY_PYYAML)).not.toContain(false)
})

test('no command line is accepted that PyYAML would refuse', async () => {
  const words = [
    'ls',
    ' ',
    ' ',
    '\t',
    '*.key',
    '!x',
    '&',
    '?',
    ':',
    '#',
    '"a"',
    "'",
    '{{ x }}',
    '%',
    '@',
    '|',
    '=',
    ', ',
  ]
  const line = fc.array(fc.constantFrom(...words), { minLength: 1, maxLength: 5 }).map((all) => all.join(''))
  const accepted = fc
    .sample(line, { seed: 18, numRuns: 3000 })
    .flatMap((text) => [`runcmd:\n  - ${text}\n`, `runcmd:\n  - [${text}]\n`])
    .filter(isAccepted)
  const verdicts = await readsInPython(accepted)
  expect(accepted.length).toBeGreaterThan(500)
  expect([...new Set(accepted.filter((_, index) => !verdicts[index]))]).toEqual([])
})
