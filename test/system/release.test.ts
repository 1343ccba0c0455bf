import { freePort, newAuthority, startControlPlane } from '../support/control-plane.ts'
import { addressOf } from '../support/release-rack.ts'
import { resumeRelease } from '../support/release.ts'

test('an install that the release left in Joining ends with a Ready Node', async () => {
  const [authority, port] = [await newAuthority('kubernetes'), await freePort()]
  await using api = await startControlPlane({ authority, port })
  // The recorded CA will expire one day, so the cluster gets the test's.
  await using rack = await resumeRelease(port, async (store) => {
    const resource = (await store.list('Secret')).find(({ data }) => 'sa.key' in data)
    Object.assign(resource.data, { 'ca.crt': btoa(authority.certificate), 'ca.key': btoa(authority.key) })
    await store.commit([{ action: 'update', resource }])
  })
  const { operationUid, writtenAt } = (await rack.status('joining')).install
  await api.addNode('joining', addressOf('joining'), { 'metalman.dev/install': operationUid })
  for (const stage of ['joined', 'finished']) await rack.ask('joining', 'join-report', `stage=${stage}\n`)
  expect(await rack.ended('joining')).toEqual({ phase: 'Complete', stage: 'Done', attempts: 1, powerLog: [] })
  expect(await rack.status('joining')).toMatchObject({ phase: 'Ready', install: { writtenAt } })
}, 600_000)
