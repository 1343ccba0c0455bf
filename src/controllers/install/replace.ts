// HostReplace. The routes in install/routes record what the machine says; these stages wait for it.
import { TURN_LIMIT_MS } from '../../api/install.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { describeError, InputError, isFinal } from '../../common/errors.ts'
import { hasSystem } from '../../images/systems/system-file.ts'
import { abortInstall, disarm } from '../../install/session.ts'
import { advance } from '../../install/state.ts'
import { issueToken, revokeToken } from '../../install/tokens.ts'
import type { InstallEvent } from '../../install/transition.ts'
import type { BootDeliveries } from '../../netboot/delivery.ts'
import { isStoreFailure } from '../../store/store.ts'
import { off, on, type Procedure, type Stage, type StageContext, uidOf } from '../operations/stages.ts'
import { checkSettings, configureStage } from './configure.ts'
import { checkBmc, requireSameInstall } from './guards.ts'
import { deliver, disarmingOf, hasBmc, netbootLimitMs, PREPARE_LIMIT_MS } from './netbooting.ts'
import { type JoinSettings, nodeStages, type NodeStageOptions } from './node-stages.ts'
import { prepareInstall, type PrepareOptions } from './prepare.ts'
import { type InstallWait, waitForInstall } from './waiting.ts'

export interface InstallSettings extends JoinSettings {
  /** From power-on until the installer asks for its ticket. */
  netbootTimeoutMs: number
  /** Between two reports of the installer. */
  writeTimeoutMs: number
  /** From the end of the write until the system has configured itself. */
  firstBootTimeoutMs: number
  /** A first install refuses a server that is on. */
  refusePoweredOn: boolean
}

export interface ReplaceOptions extends InstallSettings, PrepareOptions, NodeStageOptions {
  deliveries: BootDeliveries
  cacheDir: string
}

const TOKEN_SLACK_MS = 6 * 3_600_000

export function replaceProcedure(options: ReplaceOptions): Procedure {
  const { store, changes, deliveries } = options
  const node = nodeStages(options)
  const tell = (context: StageContext, event: InstallEvent): Promise<boolean> =>
    advance(store, context.machine, uidOf(context), event)
  const withBmcOnly = (stage: Stage): Stage => ({
    ...stage,
    async run(context) {
      if (hasBmc(await requireSameInstall(store, context))) await stage.run(context)
    },
  })

  const check = (context: StageContext): Promise<void> => checkBmc(options, context).then(() => checkSettings(context))

  async function arm(context: StageContext): Promise<void> {
    const machine = await requireSameInstall(store, context)
    const { stage, join, writtenAt } = machine.status?.install ?? {}
    if (writtenAt) return
    if (stage === 'Prepared') {
      const joiningMs = join ? TURN_LIMIT_MS + options.joinTimeoutMs : 0
      const bootingMs = netbootLimitMs(machine, options.netbootTimeoutMs) + options.firstBootTimeoutMs
      await issueToken(store, machine, uidOf(context), bootingMs + joiningMs + TOKEN_SLACK_MS)
    }
    await deliver(deliveries, context, machine, async (delivered) => {
      return stage !== 'Prepared' || tell(context, { type: 'armed', ...delivered })
    })
  }

  /** A failed attempt is disarmed in the same write that checks for `written`, so a finished disk is never redone. */
  async function waitForInstaller(context: StageContext, wait: InstallWait): Promise<void> {
    const currentMachine = (): Promise<Machine> => requireSameInstall(store, context)
    try {
      await waitForInstall(changes, { ...context, currentMachine }, wait)
    } catch (error) {
      if (context.signal.aborted || isFinal(error) || isStoreFailure(error)) throw error
      const { system, image, writtenAt } = (await context.currentMachine()).status?.install ?? {}
      // Another power cycle would not bring the image back.
      if (system && !writtenAt && !(await hasSystem(options.cacheDir, system.id))) {
        throw new InputError(
          'cache-lost',
          `${image} has gone from ${options.cacheDir}, and could not be fetched again`,
          {
            hint: 'see the log of serve-pxe for why, and ask for the install again',
          },
        )
      }
      if (await tell(context, { type: 'retried' })) throw error
      // The disk was written after all, unless the install was closed meanwhile.
      await currentMachine()
    }
  }

  async function awaitNetboot(context: StageContext): Promise<void> {
    if (!hasBmc(context.machine)) context.progress('it has no BMC: power it on, and have it boot from the network')
    await waitForInstaller(context, {
      silenceMs: netbootLimitMs(context.machine, options.netbootTimeoutMs),
      silence: 'the installer did not start',
      isThere: ({ stage }) => stage !== 'Netbooting' && stage !== 'Prepared',
    })
  }

  function awaitWrite(context: StageContext): Promise<void> {
    return waitForInstaller(context, {
      silenceMs: options.writeTimeoutMs,
      silence: 'the installer has been silent',
      isThere: ({ writtenAt }) => writtenAt !== undefined,
    })
  }

  async function awaitFirstBoot(context: StageContext): Promise<void> {
    await waitForInstall(changes, context, {
      silenceMs: options.firstBootTimeoutMs,
      silence: 'the disk is written, but the new system has not reported',
      isThere: ({ provisioner, configuredAt }) => provisioner === 'none' || configuredAt !== undefined,
    })
    if (!context.machine.status?.install?.join) await revokeToken(store, context.machine)
    await tell(context, { type: 'configured' })
  }

  return {
    stages: [
      node.held,
      { name: 'Preparing', limitMs: PREPARE_LIMIT_MS, run: (context) => prepareInstall(options, context) },
      // Before a drain, or an etcd member would be lost to a stale password.
      withBmcOnly({
        name: 'CheckingBmc',
        appliesTo: node.drain.appliesTo,
        run: check,
      }),
      node.drain,
      withBmcOnly({ ...off, run: (context) => check(context).then(() => off.run(context)) }),
      configureStage(options),
      { name: 'PoweringOn', run: arm },
      withBmcOnly(on),
      { name: 'WaitingInstaller', limitMs: 'own', retryFrom: off.name, run: awaitNetboot },
      node.replace,
      { name: 'WaitingRepave', limitMs: 'own', retryFrom: off.name, run: awaitWrite },
      { name: 'ClearingOverride', run: (context) => disarm(disarmingOf(options, context), uidOf(context)) },
      { name: 'WaitingFirstBoot', limitMs: 'own', isTriedOnce: true, run: awaitFirstBoot },
      node.join,
    ],
    giveUp: (context, cause) =>
      abortInstall(disarmingOf(options, context, cause), uidOf(context), { cause: describeError(cause) }),
  }
}
