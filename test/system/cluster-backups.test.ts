// Backups of a real etcd whose certificate has expired, in a cluster with no API.
import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { recordNode } from '../../src/cluster/membership.ts'
import { pairIn, readPki } from '../../src/cluster/pki.ts'
import { issueCertificate } from '../../src/common/certificates.ts'
import { modify } from '../../src/store/modify.ts'
import { writeTree } from '../support/files.ts'
import { cluster, type JoinRack, startJoinRack } from '../support/join-rack.ts'
import { supportPrograms } from '../support/kubernetes-programs.ts'
import { machine } from '../support/machines.ts'
import { start, type Started } from '../support/process.ts'

/** etcd's port is fixed, so the address is one of this run's own. */
const ADDRESS = `127.19.${process.pid % 250}.1`

let rack: JoinRack
let etcd: Started

beforeAll(async () => {
  const programs = await supportPrograms()
  rack = await startJoinRack()
  const plane = machine('a', { mac: '52:54:00:00:00:01', ipv4: ADDRESS, subnetMask: '255.0.0.0' })
  await rack.apply([cluster('c'), plane])
  const made = await modify(rack.store, { kind: 'Cluster', key: 'c', part: 'status' }, (one) => {
    one.status = { endpoint: `${ADDRESS}:6443`, initializedAt: '2026-01-01T00:00:00Z' }
  })
  const node = { cluster: 'c', role: 'control-plane', name: 'a', uid: 'a', install: '' } as const
  await recordNode(rack.store, (await rack.store.get('Machine', 'a'))!, node)
  const ca = pairIn((await readPki(rack.store, made)).files, 'etcd/ca')
  const validity = { notBefore: new Date(0), notAfter: new Date(Date.now() - 60_000) }
  const own = await issueCertificate(ca, {
    commonName: 'a',
    altNames: [ADDRESS],
    usages: ['server', 'client'],
    ...validity,
  })
  await writeTree(rack.dir.path, { 'ca.crt': ca.certificate, 'own.crt': own.certificate, 'own.key': own.key })
  const flags = `--listen-client-urls=https://${ADDRESS}:2379 --advertise-client-urls=https://${ADDRESS}:2379
    --listen-peer-urls=http://${ADDRESS}:2380 --cert-file=own.crt --key-file=own.key --trusted-ca-file=ca.crt
    --client-cert-auth`
  etcd = start(join(programs, 'etcd'), flags.split(/\s+/), { cwd: rack.dir.path })
  await etcd.waitFor(/serving client/, 60_000)
}, 600_000)

afterAll(async () => {
  await etcd?.stop('SIGKILL')
  await rack?.[Symbol.asyncDispose]()
})

test('a backup is taken all the same, and never over another file', async () => {
  const backup = () => rack.metalman('cluster', 'backup', '-o', 'mine.tar')
  expect([await backup(), await backup()]).toMatchObject([
    { status: 0, stdout: expect.stringContaining('backed up revision 1') },
    { status: 2, stderr: expect.stringContaining('exists') },
  ])
})

test('a schedule keeps the newest of its own backups, and deletes no other', async () => {
  const old = ['c-20250101T000000Z-scheduled.tar', 'c-20250102T000000Z-scheduled.tar']
  const others = ['c-20240101T000000Z-manual.tar', 'c-2-20240101T000000Z-scheduled.tar', 'notes.txt']
  await writeTree(rack.dir.join('safe'), Object.fromEntries([...old, ...others].map((name) => [name, ''])))

  await rack.apply([cluster('c', { backups: { every: '1h', keep: 2, directory: 'safe' } })])

  await rack.until('the backup', async () => rack.server().log().includes('is backed up in'))
  const left = await readdir(rack.dir.join('safe'))
  expect(left.sort()).toEqual([...others, old[1]!].sort().toSpliced(3, 0, expect.stringMatching(/-scheduled.tar$/)))
})
