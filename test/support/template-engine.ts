import { toBytes } from '../../src/go-template/bytes.ts'
import { evaluate } from '../../src/go-template/evaluator.ts'
import { TemplateFault } from '../../src/go-template/fault.ts'
import { parse } from '../../src/go-template/parser.ts'
import { list, nilPointer, stringList, stringMap, struct } from '../../src/go-template/values.ts'

// Mirrors test/system/fixtures/render-templates.go.
const data = struct(
  'main.Data',
  {
    Text: toBytes('héllo'),
    Empty: '',
    Count: 3n,
    Yes: true,
    Words: stringList(['a', '10.0.0.1', '::1']),
    None: stringList(),
    Labels: stringMap({ rack: 'r1', 'a/b': '', Zone: 'z' }),
    Bare: stringMap(),
    Items: list('[]main.Item', [
      struct('main.Item', { Name: 'x', Size: 1n }),
      struct('main.Item', { Name: 'y', Size: 0n }),
    ]),
    Nil: nilPointer('*main.Item'),
  },
  { Disk: struct('*main.Item', { Name: 'sda', Size: 8n }) },
)

/** The output, or null for a template that is refused. Any other exception is a bug, and escapes. */
export function renderSample(source: string | Buffer): Buffer | null {
  try {
    return Buffer.from(evaluate(parse(Buffer.from(source).toString('latin1')), data), 'latin1')
  } catch (error) {
    if (error instanceof TemplateFault) return null
    throw error
  }
}
