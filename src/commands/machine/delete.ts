import { Flags } from '@oclif/core'
import type { Machine } from '../../api/machine-schema.ts'
import { siteOf } from '../../api/resource.ts'
import { deleteMachines, mustLeaveFirst } from '../../inventory/delete.ts'
import { selectMachines } from '../../inventory/select.ts'
import { checkLeaving } from '../../operations/leaving.ts'
import type { Standing } from '../../operations/machine-goal.ts'
import { assertAllMet, waitInStore } from '../../operations/machine-wait.ts'
import { assertSucceeded } from '../../operations/wait.ts'
import { serverWarnings } from '../../operations/warnings.ts'
import type { Store } from '../../store/store.ts'
import { confirm, machinesInWords } from '../../ui/confirm.ts'
import { EraseCommand, levelFlag, LEVELS } from '../../ui/erase-command.ts'
import { dryRunFlag, stateFlags, timeLimitFlag, yesFlag } from '../../ui/flags/common.ts'
import { leavingFlags, leavingOf } from '../../ui/flags/leaving.ts'
import { oneOrMany, selectorFlag, targetArgs, targetOf } from '../../ui/flags/machine-target.ts'
import { openStoreOf } from '../../ui/store.ts'
import { formatOutcomes } from '../../ui/views/outcomes.ts'
import { printable } from '../../ui/views/table.ts'
import { startWaiting } from '../../ui/waiting.ts'

export default class MachineDelete extends EraseCommand {
  static override summary = 'Forget machines and their BMC passwords, taking nodes out of their cluster first'
  static override description =
    'serve-pxe drains a node, powers it off and deletes its Node. No other server is touched, and only --erase wipes.'
  static override examples = [
    '<%= config.bin %> machine delete n1 --wait',
    '<%= config.bin %> machine delete -l rack=a --skip-eviction-after 2h --yes',
  ]
  static override strict = false
  static override args = targetArgs
  static override flags = {
    ...selectorFlag,
    ...leavingFlags,
    forget: Flags.boolean({
      description: 'Only drop the record, and leave a node running in its cluster',
      exclusive: ['force', 'skip-eviction-after', 'refuse-data-loss'],
    }),
    erase: Flags.boolean({
      description: "Erase all its disks first, and so a control plane's keys; it stays if that fails",
      exclusive: ['forget'],
    }),
    level: levelFlag({ description: 'As for "machine erase"', dependsOn: ['erase'] }),
    wait: Flags.boolean({ description: 'Wait until the nodes have left' }),
    timeout: timeLimitFlag('How long --wait waits', '2h'),
    ...yesFlag,
    ...dryRunFlag,
    ...stateFlags,
  }

  async run(): Promise<void> {
    const { argv, flags } = await this.parse(MachineDelete)
    const target = targetOf(argv, flags)
    const options = { dryRun: flags['dry-run'] }
    await using store = await openStoreOf(flags)
    if (flags.erase) {
      const parameters = { ...leavingOf(flags), level: LEVELS[flags.level ?? 'clear'], deleteMachine: true }
      const { operation, machines } = await this.erase(store, { target, parameters }, flags)
      if (flags.wait && !options.dryRun) assertSucceeded(operation)
      const results = machines.map((resource) => ({ outcome: flags.wait ? 'deleted' : 'deleting', resource }))
      return this.result(flags, oneOrMany(target, machines), () => formatOutcomes(results, flags))
    }
    const machines = await selectMachines(store, target)
    const nodes = flags.forget ? [] : machines.filter(mustLeaveFirst)
    const leaving = leavingOf(flags)
    for (const warning of await checkLeaving(store, nodes, 'together', leaving)) this.warning(warning)
    const consequence = nodes.length > 0 ? `, draining and powering off ${machinesInWords(nodes)}` : ''
    if (!options.dryRun) await confirm(flags, `delete ${machinesInWords(machines)}${consequence}`)

    const going = await deleteMachines(store, machines, flags.forget ? undefined : leaving, options)
    if (going.length > 0 && !options.dryRun)
      await (flags.wait ? this.#follow(store, going, flags) : this.#hand(store, going))
    const pending = new Set(flags.wait ? [] : going.map(({ metadata }) => metadata.name))
    const results = machines.map((resource) => ({
      outcome: pending.has(resource.metadata.name) ? 'deleting' : 'deleted',
      resource,
    }))
    this.result(flags, oneOrMany(target, machines), () => formatOutcomes(results, flags))
  }

  async #hand(store: Store, going: Machine[]): Promise<void> {
    for (const warning of await serverWarnings(store, going.map(siteOf))) this.warning(warning)
    this.note(`follow it with "metalman machine wait ${going[0]?.metadata.name} --for delete"`)
  }

  async #follow(store: Store, going: Machine[], flags: { timeout: number }): Promise<void> {
    using waiting = startWaiting(flags.timeout, this.warning)
    const shown = new Map<string, string>()
    const onProgress = (standings: Standing[]): void => {
      for (const { name, state } of standings) {
        if (shown.get(name) !== state) this.note(printable(`${name}: ${state}`))
        shown.set(name, state)
      }
    }
    assertAllMet(await waitInStore(store, going, { kind: 'delete' }, { ...waiting, onProgress }), 'deletion')
  }
}
