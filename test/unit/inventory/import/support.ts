import { writeFile } from 'node:fs/promises'
import { strToU8, zipSync } from 'fflate'
import { bootNicsOf } from '../../../../src/api/machine.ts'
import { parseChoices } from '../../../../src/inventory/import/columns.ts'
import { importInventory } from '../../../../src/inventory/import/inventory.ts'
import { readInventory } from '../../../../src/inventory/import/read.ts'
import { openStore } from '../../../../src/store/open.ts'
import { tempDir } from '../../../support/files.ts'

/** A cell may also be `{ at: 'XFD', xml }`: in that column, with those attributes and that content. */
export function workbook(sheets: Record<string, any[][]>) {
  const cell = (value, column, row) => {
    if (typeof value === 'object') return `<c r="${value.at}${row + 1}"${value.xml}`
    const at = `r="${String.fromCharCode(65 + column)}${row + 1}"`
    return typeof value === 'number'
      ? `<c ${at}><v>${value}</v></c>`
      : `<c ${at} t="inlineStr"><is><t>${value}</t></is></c>`
  }
  const each = (make) => Object.keys(sheets).map(make).join('')
  const type = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships'
  const list = each((name, id) => `<sheet name="${name}" r:id="s${id}"/>`)
  const links = each(
    (_, id) => `<Relationship Id="s${id}" Type="${type}/worksheet" Target="worksheets/sheet${id}.xml"/>`,
  )
  const parts = {
    'xl/workbook.xml': `<workbook xmlns:r="${type}"><sheets>${list}</sheets></workbook>`,
    'xl/_rels/workbook.xml.rels': `<Relationships>${links}</Relationships>`,
  }
  for (const [id, rows] of Object.values(sheets).entries()) {
    const xml = rows.map((row, at) =>
      row.length ? `<row r="${at + 1}">${row.map((one, column) => cell(one, column, at)).join('')}</row>` : '',
    )
    parts[`xl/worksheets/sheet${id}.xml`] = `<worksheet><sheetData>${xml.join('')}</sheetData></worksheet>`
  }
  return zipSync(Object.fromEntries(Object.entries(parts).map(([path, text]) => [path, strToU8(text)])))
}

/** Imports a file named `rack`, as a dry run unless told otherwise. `nics` has a line for each machine. */
export function importer(dir, store) {
  return async (content: string | Uint8Array, { columns = [] as string[], ...options }: any = {}) => {
    await writeFile(dir.join('rack'), content)
    const inventory = await readInventory(dir.join('rack'), {
      choices: parseChoices(columns),
      netmask: options.netmask,
    })
    const warnings: string[] = []
    const warn = (warning: string) => void warnings.push(warning.replace(dir.join('rack'), 'rack'))
    const written = await importInventory(store, 'rack', inventory, { defaults: {}, warn, dryRun: true, ...options })
    const machines: any[] = written.map(({ resource }) => resource)
    const nics = machines.map(({ metadata, spec }) =>
      [metadata.name, ...bootNicsOf({ spec }).flatMap(Object.values)].join(' '),
    )
    const bmcs = machines.map(({ spec }) => spec.host.netboot.redfish?.url)
    return { machines, nics, bmcs, warnings: warnings.join('\n'), outcomes: written.map(({ outcome }) => outcome) }
  }
}

/** An empty store for each test of a file. */
export function withStore() {
  const now: any = {}
  beforeEach(async () => {
    now.dir = await tempDir()
    now.store = await openStore({ stateDir: now.dir.join('state') })
  })
  afterEach(async () => {
    await now.store[Symbol.asyncDispose]()
    await now.dir[Symbol.asyncDispose]()
  })
  const imported = (content: string | Uint8Array, options = {}) => importer(now.dir, now.store)(content, options)
  return { imported, stored: (name: string) => now.store.get('Machine', name) }
}
