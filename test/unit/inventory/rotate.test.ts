import { writeFile } from 'node:fs/promises'
import { rotatePassword } from '../../../src/inventory/rotate.ts'
import { openStore } from '../../../src/store/open.ts'
import { BMC_LOGIN, BMC_SECRET, bmcSpec, startBmc } from '../../support/bmc.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { machine } from '../../support/machines.ts'

/** `n1` has the BMC, and shares its Secret with `n2`. */
async function registered(options = {}, mac = '52:54:00:00:00:01') {
  const [bmc, dir] = [await startBmc(options), await tempDir()]
  const store = await openStore({ stateDir: dir.path })
  const machines = [
    machine('n1', { mac }, { redfish: bmcSpec(bmc) }),
    machine('n2', { mac: '52:54:00:00:02:02' }, { redfish: bmcSpec({ url: 'https://127.0.0.1:1' }) }),
  ]
  await store.commit([BMC_SECRET, ...machines].map((resource) => ({ action: 'create', resource })))
  const metalman = (line: string, extra = {}) => metalmanIn(dir.path)(line.split(' '), { cwd: dir.path, ...extra })
  /** The one in use, then the one that is to come. */
  async function passwords(name = 'n1') {
    const { passwordRef } = (await store.get('Machine', name)).spec.host.netboot.redfish
    const { data } = await store.get('Secret', passwordRef.name)
    return [data.password, data['next-password']].filter(Boolean).map(atob)
  }
  const close = async () => {
    for (const one of [store, bmc, dir]) await one[Symbol.asyncDispose]()
  }
  const rotate = (extra = {}) => metalman('machine rotate-password n1 --yes', extra)
  return {
    bmc,
    dir,
    store,
    metalman,
    passwords,
    rotate,
    actual: () => bmc.state.credentials.password,
    [Symbol.asyncDispose]: close,
  }
}

test.each([
  [[], 16],
  [['short-passwords'], 12],
  [['password-change-required'], 16],
  [['password-answer-lost'], 16],
  [['etag-required'], 16],
  [['no-sessions'], 16],
])('a BMC with %j gets a password of %i characters, and the shared Secret stays', async (behaviours, length) => {
  await using rack = await registered({ behaviours })
  const result = await rack.rotate()
  expect(result).toMatchObject({ status: 0 })
  expect(rack.actual()).toHaveLength(length)
  expect(result.stdout + result.stderr).not.toContain(rack.actual())
  expect([await rack.passwords(), await rack.passwords('n2')]).toEqual([[rack.actual()], [BMC_LOGIN.password]])
})

test("a refusal, a missing --yes, a dry run and another server's BMC leave the old password", async () => {
  await using refusing = await registered({ behaviours: ['password-refused'] })
  expect((await refusing.rotate()).stderr).toMatch(/'\*\*\*' for Password is not acceptable/)
  expect(await refusing.passwords()).toEqual([BMC_LOGIN.password])
  await using foreign = await registered({ on: true }, '52:54:00:00:09:09')
  expect((await foreign.rotate()).status).not.toBe(0)
  expect((await foreign.metalman('machine rotate-password n1')).stderr).toContain('--yes')
  expect((await foreign.metalman('machine rotate-password n1 --dry-run')).status).toBe(0)
  expect(foreign.bmc.requests.filter(({ method }) => method === 'PATCH')).toEqual([])
})

test('killed at any request, a working password is on record, and the next run ends with one', async () => {
  const outcomes = new Set<string>()
  for (let step = 0, isKilled = true; isKilled; step++) {
    const kill = new AbortController()
    let count = 0
    await using rack = await registered({ onRequest: () => count++ === step && kill.abort() })
    await rack.rotate({ signal: kill.signal }).catch(() => undefined)
    ;[isKilled, count] = [kill.signal.aborted, Infinity]
    // The BMC may still be dealing with the request that was under way.
    await rack.metalman('--version')
    const stored = await rack.passwords()
    outcomes.add(`${stored.indexOf(rack.actual()) + 1} of ${stored.length}`)
    const all = await rack.store.list('Machine')
    await rotatePassword(rack.store, all[0], all, { signal: new AbortController().signal, warn: () => {} })
    expect(await rack.passwords()).toEqual([rack.actual()])
  }
  expect([...outcomes]).toEqual(expect.arrayContaining(['1 of 1', '2 of 2']))
  expect([...outcomes].filter((one) => one.startsWith('0'))).toEqual([])
}, 600_000)

test('importing the old sheet again does not undo a rotation', async () => {
  await using rack = await registered()
  await writeFile(rack.dir.join('rack.csv'), `name,mac,bmc\nn1,52:54:00:00:00:01,${rack.bmc.url}\n`)
  const load = () =>
    rack.metalman('machine import rack.csv --bmc-username admin --bmc-password-stdin', { input: BMC_LOGIN.password })
  expect([await load(), await rack.rotate(), await load()]).toMatchObject([{ status: 0 }, { status: 0 }, { status: 0 }])
  expect(await rack.passwords()).toEqual([rack.actual()])
})
