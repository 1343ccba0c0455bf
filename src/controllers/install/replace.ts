// HostReplace. The routes in install/routes record what the machine says; these stages wait for it.
import type { InstallStatus } from '../../api/install-status.ts'
import type { Machine } from '../../api/machine-schema.ts'
import type { BootRequest } from '../../bmc/bmc.ts'
import { describeError, errorCode, errorMessage, InputError, OperatorError } from '../../common/errors.ts'
import { TURN_LIMIT_MS } from '../../api/install.ts'
import { closeInstall, editInstall } from '../../install/state.ts'
import { findNewCard, issueToken, revokeToken } from '../../install/tokens.ts'
import { isStoreFailure, type Store } from '../../store/store.ts'
import { clearOverride, off, on, type Procedure, type Stage, type StageContext } from '../operations/stages.ts'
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
}

export interface ReplaceOptions extends InstallSettings, PrepareOptions, NodeStageOptions {
  httpBootUrl: (machine: Machine) => Promise<string | undefined>
}

const HOUR_MS = 3_600_000
const PREPARE_LIMIT_MS = 6 * HOUR_MS
/** Without a BMC, somebody has to walk to the rack. */
const MANUAL_POWER_LIMIT_MS = 24 * HOUR_MS
const TOKEN_SLACK_MS = 6 * HOUR_MS

function hasBmc({ spec }: Machine): boolean {
  return spec.host.netboot.redfish !== undefined
}

/** Fails if the install was closed just before a kill, or if the record may now stand for another server. */
async function requireSameInstall(store: Store, machine: Machine): Promise<Machine> {
  const { stage, message, writtenAt } = machine.status?.install ?? {}
  if (stage === 'Failed') throw new InputError('install-failed', message ?? 'the install failed')
  const mac = writtenAt ? undefined : await findNewCard(store, machine)
  if (mac) throw new InputError('machine-changed', `it was given the card ${mac} after the install had begun`)
  return machine
}

export function replaceProcedure(options: ReplaceOptions): Procedure {
  const { store, changes } = options
  const node = nodeStages(options)
  const edit = (
    { machine, operation }: Pick<StageContext, 'machine' | 'operation'>,
    change: (install: InstallStatus) => unknown,
  ): Promise<InstallStatus | undefined> => editInstall(store, machine.metadata.name, operation.metadata.uid, change)
  const netbootLimitMs = (machine: Machine): number =>
    hasBmc(machine) ? options.netbootTimeoutMs : MANUAL_POWER_LIMIT_MS
  const withBmcOnly = (stage: Stage): Stage => ({
    ...stage,
    async run(context) {
      if (hasBmc(await requireSameInstall(store, context.machine))) await stage.run(context)
    },
  })

  async function setOverride({ machine, bmc, warn }: StageContext): Promise<void> {
    const { bootProtocol, dhcpLeases } = machine.spec.host.netboot
    // For one boot only: whatever happens to this server, the next one is from the disk.
    const request: BootRequest =
      bootProtocol === 'HTTP'
        ? { device: 'http', persistent: false, httpUri: await options.httpBootUrl(machine), lease: dhcpLeases[0] }
        : { device: 'pxe', persistent: false }
    try {
      for (const note of (await (await bmc()).setBootDevice(request)).notes) warn(note)
    } catch (error) {
      if (!(error instanceof OperatorError) || error.code !== 'bmc-unsupported') throw error
      warn(`${errorMessage(error)}; the machine installs only if its own boot order starts with the network`)
    }
  }

  async function arm(context: StageContext): Promise<void> {
    const machine = await requireSameInstall(store, context.machine)
    if (hasBmc(machine)) await setOverride(context)
    if (machine.status?.install?.stage !== 'Prepared') return
    const joiningMs = machine.status.install.join ? TURN_LIMIT_MS + options.joinTimeoutMs : 0
    await issueToken(store, machine, netbootLimitMs(machine) + options.firstBootTimeoutMs + joiningMs + TOKEN_SLACK_MS)
    await edit(context, (install) => install.stage === 'Prepared' && (install.stage = 'Netbooting'))
  }

  /** A failed attempt is disarmed in the same write that checks for `written`, so a finished disk is never redone. */
  async function waitForInstaller(context: StageContext, wait: InstallWait): Promise<void> {
    const currentMachine = async (): Promise<Machine> => requireSameInstall(store, await context.currentMachine())
    try {
      await waitForInstall(changes, { ...context, currentMachine }, wait)
    } catch (error) {
      const isFinal = error instanceof InputError || errorCode(error)?.startsWith('machine-')
      if (context.signal.aborted || isFinal || isStoreFailure(error)) throw error
      const reset = { stage: 'Prepared', fault: undefined, progress: undefined, message: undefined }
      if (!(await edit(context, (install) => install.writtenAt || Object.assign(install, reset)))?.writtenAt)
        throw error
    }
  }

  async function awaitNetboot(context: StageContext): Promise<void> {
    if (!hasBmc(context.machine)) context.progress('it has no BMC: power it on, and have it boot from the network')
    await waitForInstaller(context, {
      silenceMs: netbootLimitMs(context.machine),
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

  /** The override was for one boot, so a BMC that will not clear it must not fail a finished install. */
  async function tryClearing(context: StageContext): Promise<void> {
    if (!hasBmc(context.machine)) return
    await clearOverride.run(context).catch((error: unknown) => {
      if (!(error instanceof OperatorError) || error.code === 'cancelled') throw error
      context.warn(`could not clear the boot override: ${error.message}`)
    })
  }

  async function awaitFirstBoot(context: StageContext): Promise<void> {
    await waitForInstall(changes, context, {
      silenceMs: options.firstBootTimeoutMs,
      silence: 'the disk is written, but the new system has not reported',
      isThere: ({ provisioner, configuredAt }) => provisioner === 'none' || configuredAt !== undefined,
    })
    const stored = await edit(context, (install) => {
      install.stage = install.join ? 'Joining' : 'Done'
      if (!install.join?.askedAt) install.message = undefined
    })
    if (!stored?.join) await revokeToken(store, context.machine)
  }

  return {
    stages: [
      node.held,
      { name: 'Preparing', limitMs: PREPARE_LIMIT_MS, run: (context) => prepareInstall(options, context) },
      node.drain,
      withBmcOnly(off),
      { name: 'PoweringOn', run: arm },
      withBmcOnly(on),
      { name: 'WaitingInstaller', limitMs: 'own', retryFrom: off.name, run: awaitNetboot },
      node.replace,
      { name: 'WaitingRepave', limitMs: 'own', retryFrom: off.name, run: awaitWrite },
      { name: 'ClearingOverride', run: tryClearing },
      { name: 'WaitingFirstBoot', limitMs: 'own', isTriedOnce: true, run: awaitFirstBoot },
      node.join,
    ],
    async giveUp(context, cause) {
      const { install } = context.machine.status ?? {}
      if (!install || install.operationUid !== context.operation.metadata.uid) return
      await closeInstall(store, context.machine, install, describeError(cause))
      await revokeToken(store, context.machine)
      // A BMC that is the cause is not asked again: a second wrong password would bring a lock-out nearer.
      if (!install.writtenAt && !cause.code.startsWith('bmc-')) await tryClearing(context)
    },
  }
}
