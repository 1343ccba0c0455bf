// Records the serial console while a machine netboots, so that one that dies before it has a network still says why.
import { sessionOf } from '../api/install.ts'
import { bmcOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { openConsole } from '../bmc/console/open.ts'
import { describeError, hasCode, isFinal } from '../common/errors.ts'
import { plainTextDecoder } from '../common/terminal-text.ts'
import { unlessAborted } from '../common/wait.ts'
import { MAX_LOG_LENGTH, saveLog } from '../store/timelines.ts'
import { type ControllerContext, startLoop } from './context.ts'

/** Each is a process. */
const CONSOLES_AT_ONCE = 256
const SAVE_EVERY_MS = 5000
/** A BMC may drop its console when the server is reset. */
const REOPEN_MS = 5000
const AFTER_FAILURE_MS = 60_000

interface Recording {
  operationUid: string
  text: string
  hasWarned?: boolean
}

/** Not in a rescue shell, where the console is the operator's, and shows what they read. */
function recordedOperation(machine: Machine | undefined): string | undefined {
  const { operationUid, purpose, maintenance } = sessionOf(machine?.status) ?? {}
  const stage = (maintenance ?? machine?.status?.install)?.stage
  const isOver = purpose === 'rescue' && (stage === 'Working' || stage === 'Ended')
  // By `Prepared` the BMC has yet to be shown to be this machine's.
  return machine && bmcOf(machine) && stage !== 'Prepared' && !isOver ? operationUid : undefined
}

async function record(
  context: ControllerContext,
  machine: Machine,
  recording: Recording,
  signal: AbortSignal,
): Promise<void> {
  const { store, cacheDir, fleet } = context
  await using line = await openConsole(store, machine, { signal, cacheDir, warn: () => {} })
  const decode = plainTextDecoder()
  line.stream.on('data', (piece: Buffer) => (recording.text = (recording.text + decode(piece)).slice(-MAX_LOG_LENGTH)))
  let saved = recording.text
  const save = async (): Promise<void> => {
    if (saved === recording.text || !fleet.named(machine.metadata.name)) return
    // Only for show, and tried again with the next output.
    await saveLog(store, machine, 'console', (saved = recording.text)).catch(() => undefined)
  }
  const timer = setInterval(() => void save(), SAVE_EVERY_MS)
  try {
    const failure = await unlessAborted(line.ended, signal)
    if (failure) throw failure
  } finally {
    clearInterval(timer)
    await save()
  }
}

export function startConsoleRecorder(context: ControllerContext): void {
  const recordings = new Map<string, Recording>()
  const loop = startLoop(context, 'consoles', CONSOLES_AT_ONCE, async (name, signal) => {
    const [machine, recording] = [context.fleet.named(name), recordings.get(name)]
    if (!machine || !recording) return
    try {
      await record(context, machine, recording, signal)
      return { requeueAfterMs: REOPEN_MS }
    } catch (error) {
      if (signal.aborted) return
      const message = `its console is not recorded: ${describeError(error)}`
      if (!recording.hasWarned)
        context.report({ service: 'console', type: 'no-console', level: 'warn', message, machine: name })
      recording.hasWarned = true
      if (!isFinal(error)) return { requeueAfterMs: hasCode(error, 'console-in-use') ? REOPEN_MS : AFTER_FAILURE_MS }
    }
  })
  context.watchMachines((name, own) => {
    const operationUid = recordedOperation(own)
    if (operationUid === recordings.get(name)?.operationUid) return
    if (recordings.delete(name)) loop.cancel(name)
    if (operationUid === undefined) return
    recordings.set(name, { operationUid, text: '' })
    loop.enqueue(name)
  })
}
