import { writeFile } from 'node:fs/promises'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import {
  parseAptConfig,
  parseDeb822Sources,
  parseOneLineSources,
  withAptProxy,
} from '../../../../src/images/build/apt-settings.ts'
import { parseStanza, relationNames, splitStanzas } from '../../../../src/images/build/control.ts'
import { joinInitrd, packCpio } from '../../../../src/images/build/cpio.ts'
import { readDeb, readTreeFile, treePath } from '../../../../src/images/build/deb.ts'
import { chooseFirmware, chooseModules, isChosen, modulesDep } from '../../../../src/images/build/drivers.ts'
import { linkage } from '../../../../src/images/build/elf.ts'
import { archiveFile, PackageIndex } from '../../../../src/images/build/package-index.ts'
import { debOf, moduleOf, programOf, unpackInitrd } from '../../../support/debian-mirror.ts'
import { tempDir } from '../../../support/files.ts'

const seeded = { seed: 13, numRuns: 100 }
const word = fc.stringMatching(/^[a-z][a-z0-9]{0,8}$/)
const bytes = fc.uint8Array({ maxLength: 40 }).map((array) => Buffer.from(array))

describe('control files', () => {
  test('paragraphs survive writing and reading, with either line ending', () => {
    const stanza = fc.dictionary(word, fc.array(word, { minLength: 1 }), { minKeys: 1 }).map(Object.entries)
    const property = fc.property(fc.array(stanza, { minLength: 1 }), fc.constantFrom('\n', '\r\n'), (stanzas, end) => {
      const write = (fields: [string, any][]) =>
        fields.map(([name, lines]) => `${name.toUpperCase()}: ${lines.join(`${end} `)}${end}`).join('')
      const read = splitStanzas(stanzas.map(write).join(` ${end}`)).map((text) => [...parseStanza(text)])
      expect(read).toEqual(stanzas.map((fields) => fields.map(([name, lines]) => [name, lines.join('\n')])))
    })
    fc.assert(property, seeded)
  })

  test('a relation stands for its first choice', () => {
    expect(relationNames('libc6 (>= 2.38), libstdc++6:any | other,\nzlib1g')).toEqual(['libc6', 'libstdc++6', 'zlib1g'])
  })

  test('a package list is read whole, wherever its chunks end', async () => {
    const names = Array.from({ length: 8000 }, (_, index) => `package${index}`)
    const entry = (name: string) => `Package: ${name}\nFilename: pool/${name}\nSize: 1\nSHA256: ${'a'.repeat(64)}`
    await using dir = await tempDir({ list: gzipSync(names.map(entry).join('\n\n')) })
    const index = new PackageIndex()
    await index.add(dir.join('list'))
    expect(names.filter((name) => index.get(name).path !== `pool/${name}`)).toEqual([])
  })

  test('a file must lie inside the mirror, and have a size and a digest', () => {
    const digest = 'a'.repeat(64)
    expect(archiveFile('pool/a_1~b+c.deb', '1', digest)).toBeDefined()
    for (const path of ['../a', '/a', 'a/../../b', 'http://b/a', 'a?b', 'a%2e', '']) {
      expect(archiveFile(path, '1', digest)).toBeUndefined()
    }
    expect([archiveFile('a', '-1', digest), archiveFile('a', '1', '../x')]).toEqual([undefined, undefined])
  })
})

describe("apt's settings", () => {
  const source = { uri: 'http://m/debian', suite: 'trixie', components: ['main', 'contrib'] }

  test('sources are read in both formats, without those that are off or are for source code', () => {
    const lines =
      '# deb http://a x y\ndeb-src http://b x y\n\tdeb [ a=b c=d ] http://m/debian trixie main contrib # z\r\n'
    expect(parseOneLineSources(lines)).toEqual([source])
    const stanza = 'Types: deb-src deb\n# note\nURIs: http://m/debian\nSuites: trixie\nComponents: main\n contrib\n'
    expect(parseDeb822Sources(`${stanza}Enabled: no\n\n${stanza}`)).toEqual([source])
  })

  test('options are read flat and nested, without comments', () => {
    const text = '// A "1";\n/* B "2";\n*/ # C "3";\nAcquire { HTTP::Proxy "http://p:1/#x"; List { "a"; }; };\nD e;'
    expect(Object.fromEntries(parseAptConfig(text))).toEqual({ 'acquire::http::proxy': 'http://p:1/#x', d: 'e' })
  })

  test("a proxy for one host wins over the general one, and both over the environment's", async () => {
    await using dir = await tempDir({
      'apt.conf.d/proxy': 'Acquire::http::Proxy "http://p"; Acquire::http::Proxy::near "DIRECT";',
      'apt.conf.d/proxy.disabled': 'Acquire::http::Proxy "http://old";',
    })
    const env = { HTTPS_PROXY: 'http://env' }
    expect(await withAptProxy(dir.path, new URL('https://far'), env)).toMatchObject({ HTTPS_PROXY: 'http://p' })
    expect(await withAptProxy(dir.path, new URL('https://near'), env)).toEqual({})
    expect(await withAptProxy(dir.join('absent'), new URL('https://far'), env)).toEqual(env)
  })

  test('no text breaks the readers', () => {
    const text = fc.string({
      unit: fc.constantFrom(...'{};"#/*:[] \n\ra'.split(''), 'deb ', 'Types: deb\n'),
      maxLength: 60,
    })
    const readers = [parseAptConfig, parseDeb822Sources, parseOneLineSources]
    fc.assert(
      fc.property(text, (each) => readers.forEach((read) => expect(() => read(each)).not.toThrow())),
      seeded,
    )
  })
})

describe('packages', () => {
  test('a package that is cut anywhere is an error that names it', async () => {
    await using dir = await tempDir()
    const deb = await debOf({ 'bin/a': 'content' })
    const read = async (content: Buffer) => {
      await writeFile(dir.join('deb'), content)
      return readDeb(dir.join('deb'), { name: 'tool', scratch: dir.join('scratch'), wanted: () => true })
    }
    expect(String((await read(deb)).get('usr/bin/a'))).toBe('content')
    const refused = { code: 'bad-package', message: expect.stringContaining('tool') }
    const cut = (length: number) => expect(read(deb.subarray(0, length))).rejects.toMatchObject(refused)
    await fc.assert(fc.asyncProperty(fc.nat(deb.length - 2), cut), seeded)
    await expect(read(Buffer.from(deb).fill(0, deb.length - 30))).rejects.toMatchObject(refused)
  })

  test('names and links stay inside the tree, and a loop of links leads nowhere', () => {
    const file = Buffer.from('x')
    const tree = new Map<string, Buffer | string>(
      Object.entries({ 'usr/lib/f': file, a: '../../lib/f', b: 'c', c: 'b' }),
    )
    expect([readTreeFile(tree, '/a'), readTreeFile(tree, 'b'), treePath('../../etc/x')]).toEqual([
      file,
      undefined,
      'etc/x',
    ])
  })
})

describe('ELF', () => {
  test('libraries and the loader are read back', () => {
    const property = fc.property(fc.array(word), fc.option(word, { nil: undefined }), (libraries, interpreter) => {
      expect(linkage('p', programOf(libraries, interpreter))).toEqual({ libraries, interpreter })
    })
    fc.assert(property, seeded)
  })

  test('a damaged file is read or is refused by name, and causes no other error', () => {
    const program = programOf(['libc.so.6'], '/lib/ld.so')
    const property = fc.property(fc.nat(program.length - 1), fc.nat(255), fc.nat(20), (at, byte, cut) => {
      const damaged = Buffer.from(program).fill(byte, at, at + 1)
      try {
        linkage('p', damaged.subarray(0, damaged.length - cut))
      } catch (error) {
        expect(error).toMatchObject({ code: 'bad-package', message: 'p is not a whole 64-bit ELF file' })
      }
    })
    fc.assert(property, seeded)
  })
})

test('files survive in an initrd of plain and compressed sections', () => {
  const files = fc.dictionary(
    fc.array(word, { maxLength: 3 }).map((path) => [...path, 'f.é'].join('/')),
    bytes,
  )
  const property = fc.property(files, files, (first, second) => {
    const [a, b] = [first, second].map((each) => packCpio(new Map(Object.entries(each))))
    const unpacked = [...unpackInitrd(joinInitrd([gzipSync(a!), b!]))].filter(([, { mode }]) => mode === 0o100644)
    expect(Object.fromEntries(unpacked.map(([name, { content }]) => [name, content]))).toEqual({ ...first, ...second })
  })
  fc.assert(property, seeded)
})

describe('drivers', () => {
  const filesOf = (modules: Record<string, string[]>) =>
    new Map(Object.entries(modules).map(([name, notes]) => [`kernel/${name}.ko`, moduleOf(...notes)]))

  test('the last rule that covers a module decides, and a rule covers whole names only', () => {
    const chosen = (name: string) => isChosen(['scsi', '-scsi/st'], `kernel/${name}.ko.xz`)
    expect(['scsi/st', 'scsi/stex', 'scsi2/a'].map(chosen)).toEqual([false, true, false])
  })

  test('loading a line of modules.dep from its end never loads a module before what it needs', async () => {
    const property = fc.asyncProperty(fc.array(fc.array(fc.nat()), { minLength: 1 }), async (graph) => {
      const needs = graph.map((others, index) => (index ? others.map((other) => `m-${other % index}`) : []))
      const files = filesOf(
        Object.fromEntries(needs.map((names, index) => [`m-${index}`, [`depends=${names.join()}`]])),
      )
      for (const line of modulesDep(await chooseModules(files, [`m-${graph.length - 1}`]))
        .trim()
        .split('\n')) {
        const loaded: string[] = []
        for (const name of line.match(/m-\d+/g)!.reverse()) {
          expect(loaded).toEqual(expect.arrayContaining(needs[Number(name.slice(2))]!))
          loaded.push(name)
        }
      }
    })
    await fc.assert(property, seeded)
  })

  test('soft dependencies come along when they exist, and a missing hard one is an error', async () => {
    const files = filesOf({ nic: ['softdep=pre: phy built-in'], phy: [], broken: ['depends=gone'] })
    expect((await chooseModules(files, ['nic'])).map(({ name }) => name)).toEqual(['nic', 'phy'])
    await expect(chooseModules(files, ['broken'])).rejects.toThrow('the kernel module gone')
  })

  test('firmware is found through links and patterns, and stored once', async () => {
    const modules = await chooseModules(filesOf({ nic: ['firmware=a.bin', 'firmware=v-*', 'firmware=gone'] }), ['nic'])
    const [content, folder] = [Buffer.from('x'), 'usr/lib/firmware']
    const packaged = Object.entries({ 'a.bin': 'v-1', 'v-1': content, axbin: content })
    const tree = new Map(packaged.map(([name, each]) => [`${folder}/${name}`, each]))
    expect(Object.fromEntries(chooseFirmware(modules, tree))).toEqual({
      [`${folder}/a.bin`]: content,
      [`${folder}/v-1`]: `/${folder}/a.bin`,
      [`${folder}/by-module.txt`]: Buffer.from('nic a.bin\nnic v-1\n'),
    })
  })
})
