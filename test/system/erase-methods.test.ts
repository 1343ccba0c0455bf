// The eraser's script on a loop device, with stand-ins for the programs whose commands QEMU's drives lack.
import { mkdir, readFile, symlink } from 'node:fs/promises'
import { basename } from 'node:path'
import { packagePath } from '../../src/common/package-files.ts'
import { linesOfKind } from '../../src/install/wire.ts'
import { run } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'
import { mustRun } from '../support/process.ts'

function nvme({ sanicap = 0, oacs = 2, fna = 0, namespaces = 1 }) {
  const identity = Object.assign(Buffer.alloc(4096), { 256: oacs, 328: sanicap, 524: fna })
  return { identity, namespaces: '[   0]:0x1\n'.repeat(namespaces) }
}

function ata({ features = '', frozen = 'not', locked = 'not' }) {
  const security = ['\t\tsupported', `\t${locked}\tenabled`, `\t${locked}\tlocked`, `\t${frozen}\tfrozen`]
  const lines = [
    'Commands/features:',
    `\t   *\t${features}`,
    'Security: ',
    ...security,
    '\t\tsupported: enhanced erase',
  ]
  return { identity: `${lines.join('\n')}\nChecksum: correct\n` }
}

async function erase(family: string, drive: Record<string, string | Buffer>) {
  await using dir = await tempDir({ calls: '', disk: Buffer.alloc(2 ** 23 + 512, 'old data'), ...drive })
  for (const folder of ['bin', 'run/metalman']) await mkdir(dir.join(folder), { recursive: true })
  for (const name of ['nvme', 'hdparm', 'sg_sanitize'])
    await symlink(packagePath('test', 'fixtures', 'installer', 'drive'), dir.join('bin', name))
  const disk = (await mustRun('losetup', ['--find', '--show', dir.join('disk')])).trim()
  const env = { PATH: `${dir.join('bin')}:${process.env.PATH}`, DRIVE: dir.path }
  const script = ['sh', '-c', 'mount --bind "$DRIVE/run" /run && exec busybox sh "$@"', 'sh']
  const words = [packagePath('templates', 'installer', 'erase-disk'), basename(disk), family]
  await run('unshare', ['--mount', ...script, ...words], { env }).finally(() => mustRun('losetup', ['-d', disk]))
  const text = (path: string) => readFile(dir.join(path), 'latin1')
  return {
    ...Object.fromEntries(linesOfKind(await text(`run/metalman/erase/${basename(disk)}/state`), 'disk')[0]),
    calls: (await text('calls')).trim(),
    hasOldData: (await text('disk')).includes('old data'),
  }
}

const matching = expect.stringMatching

test.each([
  ['sanitize', 'nvme', nvme({ sanicap: 3 }), { method: 'nvme-sanitize-crypto', calls: 'nvme sanitize --sanact=4' }],
  ['format', 'nvme', nvme({ fna: 4 }), { method: 'nvme-format-crypto', calls: matching(/^nvme format --ses=2/) }],
  [
    'a sanitize that leaves the data',
    'nvme',
    { ...nvme({ sanicap: 3 }), lies: 'sanact=4' },
    { method: 'nvme-sanitize-block', remarks: matching(/crypto reported success, but/) },
  ],
  ['a sibling namespace', 'nvme', nvme({ sanicap: 7, fna: 1, namespaces: 2 }), { method: 'overwrite', calls: '' }],
  ['sanitize', 'ata', ata({ features: 'BLOCK_ERASE_EXT command' }), { method: 'ata-sanitize-block' }],
  ['security erase', 'ata', ata({}), { method: 'ata-secure-erase-enhanced', tool: 'hdparm 1.0' }],
  ['frozen security', 'ata', ata({ frozen: '' }), { method: 'overwrite', calls: '', remarks: matching(/frozen/) }],
  [
    'a refused security erase',
    'ata',
    { ...ata({}), refuses: 'security-erase' },
    { method: 'overwrite', calls: matching(/set-pass[^]*erase-enhanced[^]*unlock[^]*disable$/) },
  ],
  ['no crypto', 'scsi', { refuses: 'crypto' }, { method: 'scsi-sanitize-block', remarks: matching(/Illegal request/) }],
  ['no command', 'none', {}, { method: 'overwrite', verification: '16 markers gone, 32 samples zero' }],
])('with %s, a drive of the family %s is erased', async (_title, family, drive, expected) => {
  expect(await erase(family, drive)).toMatchObject({ state: 'erased', hasOldData: false, ...expected })
})

test.each([
  ['is locked', ata({ locked: '' }), /locked with a password/],
  ['comes after a cancel', { ...ata({}), 'run/metalman/stop': '' }, /cancelled/],
])('a drive that %s fails, and keeps its data', async (_title, drive, remarks) => {
  expect(await erase('ata', drive)).toMatchObject({ state: 'failed', hasOldData: true, remarks: matching(remarks) })
})
