import { yamlDocuments } from '../../../src/common/yaml-documents.ts'

function read(text) {
  const faults = []
  const [document] = [...yamlDocuments(text, 'a.yaml', (fault) => faults.push(fault))]
  return { document, faults }
}

test('only scalars without quotes, block marks or tags are plain, also through aliases and merge keys', () => {
  const { document } = read('a: &a {p: 1, q: "1", t: !!str 1}\nb: *a\nc: {<<: [*a], q: 2}\nd: |\n  1\ne: [1, "1"]\n')
  const plain = (path) => document.isPlain(path.split('.').map((step) => (/\d/.test(step) ? Number(step) : step)))
  const paths = ['a', 'a.p', 'a.q', 'a.t', 'b.p', 'b.q', 'c.p', 'c.q', 'c.t', 'd', 'e.0', 'e.1', 'a.p.missing']
  expect(paths.filter(plain)).toEqual(['a.p', 'b.p', 'c.p', 'c.q', 'e.0'])
})

test('standard tags leave the text alone and can be asked for', () => {
  const { document } = read('a: !!int "0644"\nb: !!bool yes\nc: !!str null\nd: !!binary |\n  aGk=\ne: !!binary /w==\n')
  expect(document.value).toMatchObject({ a: '0644', b: 'yes', c: 'null', d: 'hi' })
  expect(['a', 'b', 'c', 'd'].map((key) => document.tagOf([key]))).toEqual(['int', 'bool', 'str', 'binary'])
  expect([...document.bytesOf(['e'])]).toEqual([255])
})

test.each([
  ['a: !secret x', 'a.yaml:1:4: this tag is not supported; quote a value that starts with !'],
  ['a: !!binary "*"', 'a.yaml:1:1: a !!binary value must be base64'],
])('%s is refused', (text, fault) => {
  expect(read(text).faults).toEqual([fault])
})

test('a field reached through an alias or merge key is located where it was written', () => {
  const { document } = read('a: &a\n  x: 1\nb: *a\nc:\n  <<: *a\n')
  const paths = [['b'], ['b', 'x'], ['c', 'x'], ['c', 'missing']]
  expect(paths.map(document.locate)).toEqual(['a.yaml:3:1', 'a.yaml:2:3', 'a.yaml:2:3', 'a.yaml:4:1'])
})

test('nesting built from aliases meets the same limit as nesting written out', () => {
  const chain = Array.from({ length: 100 }, (_, level) => `k${level + 1}: &k${level + 1} [*k${level}]`)
  expect(read(['k0: &k0 x', ...chain].join('\n')).faults).toEqual(['a.yaml:66:1: nested deeper than 64 levels'])
})

test('the blocks of a text that is all Markdown fences are its documents, on their own lines', () => {
  const documents = [...yamlDocuments('\n```yaml\na: |\n  ```\n```\n\n~~~\n{"b": 1}\n~~~\n', 'a.md', () => {})]
  expect(documents.map(({ value, locate }) => [value, locate([])])).toEqual([
    [{ a: '```\n' }, 'a.md:3:1'],
    [{ b: '1' }, 'a.md:8:1'],
  ])
})

test.each([
  [
    'Apply this:\n\n```yaml\na: 1\n```\n',
    'a.yaml:3:1: this is Markdown; keep only the YAML that is between the fences',
  ],
  ['```yaml\na: 1\n', 'a.yaml:1:1: this is Markdown; keep only the YAML that is between the fences'],
  ['// rack 1\n{\n"a": 1\n}', 'a.yaml:1:1: JSON has no comments, and those of YAML start with #'],
])('%j is refused as what it is', (text, fault) => {
  expect(read(text).faults).toEqual([fault])
})

test('a flow list of 30 MB is refused where it passes the limit', () => {
  const { faults } = read(`a: 1\nb: [${'x, '.repeat(1e7)}]`)
  expect(faults).toEqual(['a.yaml:2:300007: more than 100000 entries in one list or mapping; split it'])
})
