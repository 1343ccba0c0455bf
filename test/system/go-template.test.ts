import { execFileSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import fc from 'fast-check'
import { CASES, RECENT_CASES, REFUSED } from '../support/template-cases.ts'
import { renderSample } from '../support/template-engine.ts'
import { fragments, numberLiterals, printfCalls, programs } from '../support/template-generators.ts'

const program = fileURLToPath(new URL('fixtures/render-templates.go', import.meta.url))
const version = execFileSync('go', ['env', 'GOVERSION'], { encoding: 'utf8' }).trim()
// Debian 12 has Go 1.19, which cannot judge syntax that came later.
const recent = Number(/go1\.(\d+)/.exec(version)![1]) >= 23

/** Demands the same bytes from both engines, or a refusal from both. Gives the number that rendered. */
function compareWithGo(sources: (string | Buffer)[]) {
  const input = JSON.stringify(sources.map((source) => Buffer.from(source).toString('base64')))
  const env = { ...process.env, CGO_ENABLED: '0', GOTOOLCHAIN: 'local' }
  const reply = execFileSync('go', ['run', program], { input, env, encoding: 'utf8', maxBuffer: 2 ** 28 })
  const results = (JSON.parse(reply) as (string | null)[]).map((output, index) => ({
    source: String(sources[index]),
    go: output === null ? null : Buffer.from(output, 'base64').toString('latin1'),
    ours: renderSample(sources[index]!)?.toString('latin1') ?? null,
  }))
  expect(results).toHaveLength(sources.length)
  expect(results.filter(({ go, ours }) => go !== ours).slice(0, 10)).toEqual([])
  return results.filter(({ go }) => go !== null).length
}

describe(`beside text/template of ${version}`, () => {
  test('the cases of the unit tests render the same', () => {
    const cases = recent ? [...CASES, ...RECENT_CASES] : CASES
    expect(compareWithGo(cases.map(([, source]) => source))).toBe(cases.length)
  })

  test('what the unit tests expect to be refused is refused by Go', () => {
    expect(compareWithGo(REFUSED)).toBe(0)
  })

  test.each([
    ['programs', programs(recent)],
    ['printf calls', printfCalls],
    ['number literals', numberLiterals],
    ['runs of fragments', fragments],
  ])('10,000 generated %s render the same or fail in both', (_name, generator) => {
    const sources = fc.sample(generator, { seed: 2, numRuns: 10_000 })
    expect(compareWithGo(sources)).toBeGreaterThan(200)
  })
})
