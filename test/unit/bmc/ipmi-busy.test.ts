import { chmod, readFile } from 'node:fs/promises'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'

// ipmi_sim cannot be made to run out of sessions, so a script gives ipmitool's words.
const IPMITOOL = `#!/bin/sh
[ -e "$0.runs" ] && busy= || busy=1
echo run >>"$0.runs"
[ "$busy" ] || { echo 'Chassis Power is on'; exit; }
echo 'Error in open session response message : insufficient resources for session' >&2
exit 1
`

test('a BMC that is out of sessions is asked again', async () => {
  await using dir = await tempDir({ ipmitool: IPMITOOL })
  await chmod(dir.join('ipmitool'), 0o755)
  const metalman = (line: string) =>
    metalmanIn(dir.join('state'))(line.split(' '), { input: 'secret', env: { PATH: dir.path } })
  await metalman(
    'machine create n1 --mac 52:54:00:00:00:01 --bmc ipmi://127.0.0.1 --bmc-username u --bmc-password-stdin',
  )
  expect(JSON.parse((await metalman('machine power n1 status --json')).stdout)).toMatchObject({ power: 'On' })
  expect(await readFile(dir.join('ipmitool.runs'), 'utf8')).toBe('run\nrun\n')
})
