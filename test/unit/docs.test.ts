import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { mustRun } from '../support/process.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const MANUAL = readdirSync(join(ROOT, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`)

const prose = (page) => readFileSync(join(ROOT, page), 'utf8').replace(/^```.*?^```/gms, '')

function linksOf(page) {
  const targets = prose(page)
    .replace(/`[^`\n]*`/g, '')
    .matchAll(/\]\((?![a-z]+:)([^)#]*)(?:#([^)]*))?\)/g)
  return [...targets].map(([, path, anchor]) => ({ file: path ? join(dirname(page), path) : page, anchor }))
}

/** As GitHub makes them from headings. */
const anchorsOf = (page) =>
  [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )

test.each(['README.md', ...MANUAL])('every relative link in %s leads to a file and a heading', (page) => {
  const leadsNowhere = ({ file, anchor }) =>
    !existsSync(join(ROOT, file)) || (anchor && !anchorsOf(file).includes(anchor))
  expect(linksOf(page).filter(leadsNowhere)).toEqual([])
})

test('the README links to every page of the manual', () => {
  const linked = linksOf('README.md').map(({ file }) => file)
  expect(MANUAL.filter((page) => !linked.includes(page))).toEqual([])
})

const COMMANDS: any[] = Object.values(JSON.parse(readFileSync(join(ROOT, 'oclif.manifest.json'), 'utf8')).commands)

/** What is wrong with a command line, after the program's name. Values and placeholders are not checked. */
function faultsOf(line: string): string[] {
  const [own, ofServer] = line
    .replace(/"[^"]*"|'[^']*'/g, 'TEXT')
    .split(/ [|>&<#]|[)`;]/)[0]
    .split(' -- ')
  const words = own.trim().split(/\s+/)
  const command = COMMANDS.find(({ id }) => id.split(':').every((word, index) => word === words[index]?.split('|')[0]))
  const isTopic = words.length === 1 && COMMANDS.some(({ id }) => id.startsWith(`${words[0]}:`))
  if (!command) return isTopic || words[0].startsWith('-') ? [] : [`no such command: ${line}`]
  const known = Object.values<any>(command.flags).flatMap(({ name, char, allowNo }) => [
    `--${name}`,
    `-${char}`,
    allowNo && `--no-${name}`,
  ])
  const unknown = words
    .map((word) => word.split('=')[0])
    .filter((word) => /^--?[a-z]/.test(word) && word !== '--help' && !known.includes(word))
  return [...unknown.map((flag) => `no ${flag}: ${line}`), ...(ofServer ? faultsOf(`serve-pxe ${ofServer}`) : [])]
}

test('every command that the docs show exists, with its flags', () => {
  const lines = ['README.md', ...MANUAL].flatMap((page) => {
    const blocks = readFileSync(join(ROOT, page), 'utf8').match(/^```sh\n.*?^```/gms) ?? []
    const shown = [
      ...blocks.flatMap((block) => block.replace(/\\\n/g, ' ').split('\n')),
      ...(prose(page).match(/`[^`]*`/g) ?? []),
    ]
    return shown.flatMap(
      (text) =>
        /(?:^`?|sudo (?:-u \w+ )?|[|(] ?)metalman (?!metalman)([a-z-].*)/s.exec(
          text.replace('-u metalman ', ''),
        )?.[1] ?? [],
    )
  })
  expect(lines.length).toBeGreaterThan(100)
  expect([faultsOf('machine lst'), faultsOf('machine list --jsn')].flat()).toHaveLength(2)
  expect(lines.flatMap(faultsOf)).toEqual([])
})

test('the command reference is what `npm run docs` writes', async () => {
  const written = await mustRun(process.execPath, ['--import', 'tsx', 'scripts/command-reference.ts'], { cwd: ROOT })
  expect(readFileSync(join(ROOT, 'docs/commands.md'), 'utf8')).toBe(written)
})
