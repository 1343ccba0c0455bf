// The bundle holds other people's code, so their licences must travel with it.
import { readdirSync, readFileSync } from 'node:fs'

const NOTICE = /^(?:(?:un)?licen[cs]e|copying|notice)(?:[.-]|$)/i
const RULE = `\n\n${'='.repeat(80)}\n\n`

const read = (path) => readFileSync(path, 'utf8').trim()

/** Some packages have their licence only in their README, and some only name it. */
function textsIn(folder, license) {
  const names = readdirSync(folder).sort()
  const texts = (pattern) => names.filter((name) => pattern.test(name)).map((name) => read(`${folder}/${name}`))
  const notices = texts(NOTICE)
  if (notices.length > 0) return notices
  const section = /^#* *licen[cs]e\b.*/ims.exec(texts(/^readme/i)[0] ?? '')?.[0] ?? ''
  if (/copyright/i.test(section)) return [section]
  if (license !== 'MIT') throw new Error(`${folder} has no text of its licence; add that to scripts/licences.js`)
  const terms = /Permission is hereby granted.*/s.exec(read('node_modules/zod/LICENSE'))[0]
  return [`The package names its licence but holds no text of it. These are the standard terms.\n\n${terms}`]
}

function noticeOf(folder) {
  const { name, version, license, author, repository } = JSON.parse(read(`${folder}/package.json`))
  if (!license) throw new Error(`${name} declares no licence, so it cannot be bundled; use another package`)
  const facts = { Author: author?.name ?? author, Source: repository?.url ?? repository }
  const lines = Object.entries(facts).flatMap(([label, value]) => (value ? [`${label}: ${value}`] : []))
  return [[`${name} ${version} (${license})`, ...lines].join('\n'), ...textsIn(folder, license)].join('\n\n')
}

/** The notices of the packages that these files belong to. */
export function licencesOf(files) {
  const folders = new Set(files.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []))
  const notices = new Set([...folders].map(noticeOf).sort())
  return `${['This folder holds code or types of the packages below.', ...notices].join(RULE)}\n`
}
