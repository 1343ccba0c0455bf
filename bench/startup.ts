import { execFileSync } from 'node:child_process'
import { tempDir } from '../test/support/files.ts'
import { BIN, cpuAgainstEmptyNode } from './cpu.ts'
import type { Finding } from './finding.ts'

export async function run(): Promise<Finding[]> {
  await using folder = await tempDir()
  const state = ['--state-dir', folder.path]
  const create = ['machine', 'create', 'n1', '--mac', '52:54:00:00:00:01', '--ip', '192.0.2.10/24']
  execFileSync(process.execPath, [BIN, ...create, ...state], { stdio: 'ignore' })
  return [
    cpuAgainstEmptyNode('--help', ['--help'], 7),
    cpuAgainstEmptyNode('machine list', ['machine', 'list', ...state], 7),
  ]
}
