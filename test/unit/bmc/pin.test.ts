import { jest } from '@jest/globals'
import { pinChecker } from '../../../src/bmc/pin.ts'
import { openStore } from '../../../src/store/open.ts'
import { bmcSpec } from '../../support/bmc.ts'
import { tempDir } from '../../support/files.ts'
import { machine } from '../../support/machines.ts'

function host(index) {
  const mac = `52:54:00:00:${index.toString(16).padStart(4, '0').replace(/../, '$&:')}`
  return machine(`n${index}`, { mac }, { redfish: bmcSpec({ url: `https://bmc${index}` }) })
}

const quiet = () => {}

test('of two commands that see different certificates at once, only the one that pinned goes on', async () => {
  await using dir = await tempDir()
  await using first = await openStore({ stateDir: dir.path })
  await using second = await openStore({ stateDir: dir.path })
  await first.commit([{ action: 'create', resource: host(1) }])
  const outcomes = await Promise.allSettled([
    pinChecker(first, host(1), quiet)('aa'),
    pinChecker(second, host(1), quiet)('bb'),
  ])
  const pin = (await first.get('Machine', 'n1'))?.status?.redfish?.certFingerprint
  expect(outcomes.map((each) => (each.status === 'rejected' ? each.reason.code : 'ok'))).toEqual(
    pin === 'aa' ? ['ok', 'bmc-certificate'] : ['bmc-certificate', 'ok'],
  )
})

test('500 first contacts share one commit, which a deleted machine does not spoil', async () => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })
  const machines = Array.from({ length: 500 }, (_, index) => host(index))
  await store.commit(machines.map((resource) => ({ action: 'create', resource })))
  const commit = jest.spyOn(store, 'commit')
  const pins = machines.map((each) => pinChecker(store, each, quiet)(each.metadata.name))
  await expect(pinChecker(store, host(500), quiet)('aa')).rejects.toMatchObject({ code: 'bmc-changed' })
  await Promise.all(pins)
  expect(commit).toHaveBeenCalledTimes(1)
  for (const { metadata, status } of await store.list('Machine')) {
    expect(status?.redfish?.certFingerprint).toBe(metadata.name)
  }
})
