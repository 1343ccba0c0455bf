// `machine import` of large inventories, beside Python's csv and sqlite3 storing the same rows unchecked.
import { writeFile } from 'node:fs/promises'
import { BIN, cleanEnvironment } from '../test/support/cli.ts'
import { tempDir } from '../test/support/files.ts'
import { mustRun } from '../test/support/process.ts'
import type { Finding } from './finding.ts'

const SECONDS_PER_ROW = 5 / 10_000
const PEER = `import csv, json, sqlite3, sys
with sqlite3.connect(sys.argv[1] + '.db') as db:
    db.execute('create table machines (name primary key, body)')
    db.executemany('insert into machines values (?, ?)',
        ((row['Hostname'], json.dumps(row)) for row in csv.DictReader(open(sys.argv[1]))))`

function rowOf(_: unknown, index: number): string {
  const host = `${Math.floor(index / 62_500)}.${Math.floor(index / 250) % 250}.${(index % 250) + 1}`
  const mac = `0200${String(index).padStart(8, '0')}`
  return `node-${index},S${index},${mac},10.${host},255.0.0.0,172.${host},root,pw${index}\n`
}

async function secondsFor(program: string, words: string[], options = {}): Promise<number> {
  const startedAt = performance.now()
  await mustRun(program, words, { ...options, timeout: 600_000 })
  return (performance.now() - startedAt) / 1000
}

export async function run(): Promise<Finding[]> {
  const findings: Finding[] = []
  for (const length of [10_000, 100_000]) {
    await using dir = await tempDir()
    const [file, goal] = [dir.join('rack.csv'), length * SECONDS_PER_ROW]
    const header = 'Hostname,Serial,MAC Address,IP Address,Netmask,BMC IP,BMC User,BMC Password\n'
    await writeFile(file, header + Array.from({ length }, rowOf).join(''))
    const ours = await secondsFor(process.execPath, [BIN, 'machine', 'import', file], {
      env: cleanEnvironment(dir.join('state')),
    })
    const peer = await secondsFor('python3', ['-c', PEER, file])
    findings.push({
      work: `import of ${length} rows with BMCs`,
      ours: `${ours.toFixed(1)} s`,
      peer: `Python, unchecked: ${peer.toFixed(2)} s`,
      result: `${(ours / peer).toFixed(0)} times`,
      goal: `under ${goal} s`,
      met: ours < goal,
    })
  }
  return findings
}
