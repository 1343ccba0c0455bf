import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'

test('commands, flags, choices and names are completed', async () => {
  await using dir = await tempDir()
  const metalman = metalmanIn(dir.path)
  await metalman(['machine', 'create', 'n1', '--mac', '52:54:00:00:00:01'])
  const cases = {
    do: 'doctor',
    'machine ex': 'explain',
    'machine list --wi': '--wide',
    'machine list -o ': 'csv json wide yaml',
    'machine power --timeout 1s ': 'n1',
    'machine power n1 o': 'off on',
    'machine import ': '',
  }
  for (const [line, words] of Object.entries(cases)) {
    const { stdout } = await metalman(['completion', '--of', `metalman ${line}`])
    expect([line, stdout.trim().replaceAll('\n', ' ')]).toEqual([line, words])
  }
})
