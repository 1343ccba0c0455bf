import { writeFile } from 'node:fs/promises'
import { InputError, OperatorError } from '../../common/errors.ts'
import { BUTANE_VERSION, type CommandLine, parseCommandLine, USAGE } from '../../ignition/butane/command-line.ts'
import { renderAsButane } from '../../ignition/butane/render.ts'
import { formatDiagnostic } from '../../ignition/diagnostics.ts'
import type { Source } from '../../ignition/input.ts'
import { outputFile } from '../../ignition/output.ts'
import { readSource } from '../../ignition/sources.ts'
import { BaseCommand } from '../../ui/base-command.ts'
import { formatExplanation } from '../../ui/views/provenance.ts'

export default class IgnitionButane extends BaseCommand {
  static override hidden = true
  static override summary = 'Behave as butane; a link of that name runs this, with its arguments after --'
  static override examples = ['<%= config.bin %> ignition butane -- --strict --pretty node.bu']
  static override strict = false

  async run(): Promise<void> {
    const { argv } = await this.parse(IgnitionButane)
    const line = parseCommandLine(argv as string[])
    if (line.help) return void process.stdout.write(USAGE)
    if (line.version) return void process.stdout.write(`Butane ${BUTANE_VERSION} (metalman ${this.config.version})\n`)
    try {
      await this.translate(line)
    } catch (error) {
      // Butane keeps exit status 2 for its command line.
      if (!(error instanceof InputError) || error.code === 'bad-flag') throw error
      throw new OperatorError(error.code, error.message, { hint: error.hint })
    }
  }

  private async translate(line: CommandLine): Promise<void> {
    const { input = '-', vars } = line
    const source = await readSource(input, line['files-dir'])
    const output = line.check ? undefined : await outputFile(line.output, [input])
    const { text, warnings, provenance } = renderAsButane(vars.length > 0 ? await filled(source, vars) : source, line)
    for (const warning of warnings) this.warning(formatDiagnostic(warning))
    if (line.debug) this.note(formatExplanation(provenance()))
    if (line.check) return
    // In place and readable, as butane leaves it: a web server or QEMU often reads it as another user.
    if (output) await writeFile(output, text, { mode: 0o644 })
    else process.stdout.write(text)
  }
}

async function filled(source: Source, assignments: string[]): Promise<Source> {
  const { fillTemplate, parseVars, templateDataOfVars } = await import('../../ignition/template.ts')
  return fillTemplate(source, templateDataOfVars(parseVars(assignments)))
}
