import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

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
