// The switch of a lab with bonds: Open vSwitch in user space, which needs no kernel module.
import { execFile, spawn } from 'node:child_process'
import { mkdir } from 'node:fs/promises'
import { promisify } from 'node:util'
import { errorMessage } from '../common/errors.ts'
import { ip, JUMBO_MTU, networkFailure } from './network.ts'
import { recordProcess, stopProcess } from './processes.ts'
import { type Lab, nicsOf, switchFiles } from './record.ts'

/** Until a machine speaks LACP, one of its two ports is open. */
const BOND = 'lacp=active bond_mode=balance-tcp other_config:lacp-time=fast other_config:lacp-fallback-ab=true'

export async function stopLacpSwitch(stateDir: string): Promise<void> {
  for (const file of switchFiles(stateDir).pids.toReversed()) await stopProcess(file)
}

function commandsFor({ machines }: Lab, vlanId: number): string[] {
  return [
    'add-br lacp -- set bridge lacp datapath_type=netdev',
    'add-port lacp native -- set interface native type=internal',
    `add-port lacp access tag=${vlanId} -- set interface access type=internal mtu_request=${JUMBO_MTU}`,
    ...machines.flatMap((machine, index) => {
      const taps = nicsOf(machine).map(({ tap }) => tap)
      return [
        `add-bond lacp lag${index + 1} ${taps.join(' ')} ${BOND}`,
        ...taps.map((tap) => `set interface ${tap} mtu_request=${JUMBO_MTU}`),
      ]
    }),
  ]
}

/** Runs in the lab's namespace, after `buildSwitch`. Untagged traffic goes on to that bridge. */
export async function startLacpSwitch(stateDir: string, lab: Lab, vlanId: number): Promise<void> {
  const { dir, pids } = switchFiles(stateDir)
  await mkdir(dir)
  // Not the folder's own path, which may be too long for a socket's.
  const here = '/proc/self/cwd'
  const options = {
    cwd: dir,
    env: { ...process.env, OVS_RUNDIR: here, OVS_DBDIR: here, OVS_LOGDIR: here, OVS_SYSCONFDIR: here },
  }
  const run = (program: string, words: string): Promise<unknown> =>
    promisify(execFile)(program, words.split(' '), options).catch((error: unknown) => {
      throw networkFailure(errorMessage(error).trim().replaceAll('\n', ': '), error)
    })
  const start = (pidFile: string, program: string, words: string): void =>
    recordProcess(pidFile, spawn(program, words.split(' '), { ...options, stdio: 'ignore' }).on('error', () => {}).pid)
  await run('ovsdb-tool', 'create')
  start(pids[0], 'ovsdb-server', '--remote=punix:db.sock --log-file')
  await run('ovs-vsctl', '--retry --timeout=60 --no-wait init')
  start(pids[1], 'ovs-vswitchd', '--disable-system --log-file')
  await run('ovs-vsctl', ['--timeout=60', ...commandsFor(lab, vlanId)].join(' -- '))
  await ip('link set native master switch up')
  await ip('link set access master tagged up')
}
