import { writeFile } from 'node:fs/promises'
import { describeError } from '../../../src/common/errors.ts'
import { createSecret } from '../../../src/inventory/create-secret.ts'
import { deleteData } from '../../../src/inventory/delete-data.ts'
import { listSecrets, requireSecret } from '../../../src/inventory/secrets.ts'
import { readSecretBytes, readSecretValue } from '../../../src/store/secrets.ts'
import { readSecretValues } from '../../../src/ui/flags/secret-values.ts'
import { bmcWith, pipeline, resource, secret, server } from '../operations/pipeline.ts'

const request = (name, values: object) => ({
  name,
  values: new Map(Object.entries(values).map(([key, value]) => [key, Buffer.from(value)])),
})

const RACK = [
  secret('bmc'),
  { ...secret('pull'), metadata: { name: 'pull', namespace: 'default' } },
  secret('n9-bmc', { password: 'new', replaced: '{}' }),
  resource('Cluster', 'prod', { version: 'v1.33.1' }),
  secret('prod-pki'),
  server(1, { netboot: { ...bmcWith('bmc'), pullSecretRef: { name: 'pull' } } }),
]

test('a Secret is stored byte for byte from each source, never printed, and deleted only with --yes', async () => {
  await using rack = await pipeline()
  const bytes = Buffer.from([0, 255, 13, 10])
  await writeFile(rack.dir.join('key.bin'), bytes)
  const line = 'secret create s --from-file key.bin --from-env env=VALUE --from-stdin piped --json'
  const created = await rack.cli(line, { input: 'hunter2\n', env: { VALUE: 'hunter3' } })
  const read = (key) => readSecretBytes(rack.store, { name: 's', key })
  expect(await read('key.bin')).toEqual(bytes)
  expect([await read('piped'), await read('env')].map(String)).toEqual(['hunter2\n', 'hunter3'])
  expect((await rack.cli('secret delete s')).status).toBe(2)
  const listed = await rack.cli('secret list -o json')
  const deleted = await rack.cli('secret delete s gone --ignore-not-found --yes --json')
  const summary = {
    name: 's',
    type: 'Opaque',
    keys: ['env', 'key.bin', 'piped'],
    usedBy: [],
    createdAt: expect.any(String),
  }
  expect([created, listed, deleted].map(({ stdout }) => JSON.parse(stdout))).toEqual([
    { ...summary, outcome: 'created' },
    [summary],
    [summary],
  ])
  expect(await rack.stored()).toEqual([])
})

test('a password given as an argument is not quoted back', async () => {
  await using rack = await pipeline()
  const { status, stderr } = await rack.cli('secret create bmc hunter2')
  expect({ status, isQuoted: stderr.includes('hunter2') }).toEqual({ status: 2, isQuoted: false })
})

test.each([
  [{}, 'has no value'],
  [{ 'from-env': ['password=hunter2'] }, 'variable for the key "password" is not set'],
  [{ 'from-env': ['password=hunter2!'] }, 'takes KEY=VARIABLE'],
  [{ 'from-env': ['hunter2'] }, 'takes KEY=VARIABLE'],
  [{ 'from-env': ['password=constructor'] }, 'is not set'],
  [{ 'from-file': ['a=/dev/null'] }, '/dev/null is empty'],
  [{ 'from-file': ['a=/dev/zero'] }, 'limit of 1 MiB'],
  [{ 'from-file': ['a='] }, 'is incomplete'],
  [{ 'from-file': ['x/a', 'y/a'] }, 'key "a" is given twice'],
  [{ 'from-file': ['a=-'], 'from-stdin': 'b' }, 'only one flag'],
  [{ 'from-file': Array.from({ length: 257 }, (_, index) => `f${index}`) }, 'more than 256 keys'],
])('bad sources %# are refused without their value', async (flags, text) => {
  const message = await readSecretValues(flags).catch(describeError)
  expect(message).toContain(text)
  expect(message).not.toContain('hunter2')
})

test('the same Secret again is unchanged, and another value needs --replace', async () => {
  await using rack = await pipeline([secret('bmc', undefined, { rack: 'a' })])
  const create = (password, options = {}) => createSecret(rack.store, request('bmc', { password }), options)
  const stored = () => readSecretValue(rack.store, { name: 'bmc', key: 'password' })
  expect(await create('hunter2')).toMatchObject({ outcome: 'unchanged' })
  await expect(create('other')).rejects.toMatchObject({ exitCode: 2, hint: expect.stringContaining('--replace') })
  await create('other', { replace: true, dryRun: true })
  expect(await stored()).toBe('hunter2')
  expect(await create('other', { replace: true })).toMatchObject({ outcome: 'configured', labels: { rack: 'a' } })
  expect(await stored()).toBe('other')
})

test('a Secret of the namespace default is not shadowed by one without a namespace', async () => {
  await using rack = await pipeline(RACK)
  const create = (options) => createSecret(rack.store, request('pull', { password: 'other' }), options)
  await expect(create({})).rejects.toThrow('secret "default/pull" already exists')
  expect(await create({ replace: true })).toMatchObject({ namespace: 'default', outcome: 'configured' })
})

test.each([
  ['bmc', { pasword: 'x' }, 'would lose its key "password", which machine/n1 uses'],
  ['prod-pki', { password: 'x' }, 'holds the keys of cluster/prod'],
  ['n9-bmc', { password: 'x' }, 'only copy of a rotated BMC password'],
  ['Bad_Name', { password: 'x' }, 'not a valid name'],
  ['new', { 'a b': 'x' }, 'not a key'],
  ['new', { a: 'x'.repeat(2 ** 20), b: 'x' }, 'more than 1 MiB'],
])('--replace of %s is refused (%#)', async (name, values, text) => {
  await using rack = await pipeline(RACK)
  const before = await rack.store.snapshot()
  await expect(createSecret(rack.store, request(name, values), { replace: true })).rejects.toThrow(text)
  expect(await rack.store.snapshot()).toEqual(before)
})

test('--force deletes a rotated password, but no Secret that is in use', async () => {
  await using rack = await pipeline(RACK)
  const remove = async (name, force) => deleteData(rack.store, [await requireSecret(rack.store, name)], { force })
  await expect(remove('bmc', true)).rejects.toThrow('used by machine/n1')
  await expect(remove('default/pull', true)).rejects.toThrow('used by machine/n1')
  await expect(remove('prod-pki', true)).rejects.toThrow('used by cluster/prod')
  await expect(remove('n9-bmc', false)).rejects.toThrow('only copy')
  await expect(remove('pull', false)).rejects.toMatchObject({ hint: 'did you mean "default/pull"?' })
  await remove('n9-bmc', true)
  expect((await listSecrets(rack.store, {})).map(({ name }) => name)).toEqual(['bmc', 'pull', 'prod-pki'])
})
