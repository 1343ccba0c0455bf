import { Args, Flags } from '@oclif/core'
import { writeAtomically } from '../../common/atomic-write.ts'
import { InputError } from '../../common/errors.ts'
import { SPEC_VERSIONS } from '../../ignition/config.ts'
import { formatDiagnostic } from '../../ignition/diagnostics.ts'
import type { Input, Source } from '../../ignition/input.ts'
import { outputFile } from '../../ignition/output.ts'
import { readSources, renderSources } from '../../ignition/render.ts'
import { serializeConfig } from '../../ignition/spec/serialize.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { type StateFlags, stateFlags } from '../../ui/flags/common.ts'
import { formatExplanation } from '../../ui/views/provenance.ts'
import { printable } from '../../ui/views/table.ts'

export default class IgnitionRender extends BaseCommand {
  static override summary = 'Turn Butane, MachineConfigs and Ignition JSON into one validated Ignition config'
  static override description = "Inputs merge from left to right by Ignition's rules, so later ones win. Works offline."
  static override examples = [
    '<%= config.bin %> ignition render node.bu --files-dir files -o node.ign',
    '<%= config.bin %> ignition render base.ign site/ worker.bu --strict --explain',
    '<%= config.bin %> ignition render --machine n1 --pretty',
    'oc get machineconfig 99-worker-ssh -o yaml | <%= config.bin %> ignition render --pretty',
  ]
  static override strict = false
  static override args = {
    file: Args.string({ description: 'Config file, a folder of them, or - for standard input', ignoreStdin: true }),
  }
  static override flags = {
    'files-dir': Flags.string({ char: 'd', description: "Folder of Butane's local files and trees", helpValue: 'DIR' }),
    output: Flags.string({ char: 'o', description: 'Write to this file, with mode 0600', helpValue: 'FILE' }),
    machine: Flags.string({ description: 'Start from what this machine will get', helpValue: 'NAME' }),
    strict: Flags.boolean({ description: 'Fail on warnings' }),
    explain: Flags.boolean({ description: 'Show which input supplied or overrode each file, unit and user' }),
    'spec-version': Flags.option({ options: SPEC_VERSIONS })({
      description: 'Ignition spec of the result (default: the highest among the inputs)',
    }),
    pretty: Flags.boolean({ char: 'p', description: 'Indent the config' }),
    ...stateFlags,
  }

  async run(): Promise<void> {
    const { flags, argv } = await this.parse(IgnitionRender)
    const readsStdin = argv.length === 0 && flags.machine === undefined
    if (readsStdin && process.stdin.isTTY) {
      throw new InputError('bad-usage', 'there is nothing to render', { hint: 'name a file or folder, or pipe one in' })
    }
    const paths = readsStdin ? ['-'] : (argv as string[])

    const sources = await readSources(paths, {
      filesDir: flags['files-dir'],
      onSkip: (path, reason) => this.note(printable(`skipped ${path}: ${reason}`)),
    })
    const output = await outputFile(flags.output, paths)
    const note = (message: string): void => this.note(message)
    const base = flags.machine === undefined ? [] : await inputsOfMachine(flags.machine, flags, note)
    const rendered = renderSources([...base, ...sources], { strict: flags.strict, specVersion: flags['spec-version'] })
    for (const warning of rendered.warnings) this.warning(formatDiagnostic(warning))
    const text = serializeConfig(rendered.config, { pretty: flags.pretty })
    const explanation = flags.explain ? rendered.provenance() : undefined

    if (output) await writeAtomically(output, `${text}\n`)
    if (explanation && !flags.json) this.note(formatExplanation(explanation))
    // With a file to hold the config, its secrets stay off standard output.
    if (output) this.result(flags, { output, explanation })
    else if (explanation && flags.json) this.result(flags, { config: JSON.parse(text) as unknown, explanation })
    else process.stdout.write(`${text}\n`)
  }
}

async function inputsOfMachine(
  name: string,
  flags: StateFlags,
  note: (message: string) => void,
): Promise<(Input | Source)[]> {
  // A render without --machine needs neither the store nor the templates.
  const [{ openStoreOf }, { requireMachine }, { ignitionInputsOf }] = await Promise.all([
    import('../../ui/store.ts'),
    import('../../inventory/select.ts'),
    import('../../first-boot/ignition.ts'),
  ])
  await using store = await openStoreOf(flags)
  return await ignitionInputsOf(store, await requireMachine(store, name), note)
}
