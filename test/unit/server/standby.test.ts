import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { startServePxe } from '../../support/serve.ts'

test("a site's second server on a local store stands by until the first is dead", async () => {
  await using dir = await tempDir()
  const serve = (...args: string[]) => startServePxe({ stateDir: dir.path, args })
  await using first = await serve()
  await using second = await serve('--leader-elect-retry-period', '100ms')
  await using elsewhere = await serve('--site', 'east')
  expect([first, second, elsewhere].map(({ summary }) => summary.leader)).toEqual([true, false, true])

  await first.stop('SIGKILL')

  expect(await second.waitFor('leading this site')).toBeTruthy()
})

test('times that would let two lead are refused', async () => {
  await using dir = await tempDir()
  expect(await metalmanIn(dir.path)(['serve-pxe', '--leader-elect-renew-deadline', '15s'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('two servers could lead at once'),
  })
})
