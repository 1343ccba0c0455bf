import { readMetadata } from '../../../src/images/metadata.ts'
import { tempDir } from '../../support/files.ts'

async function read(content?: string | Buffer) {
  await using dir = await tempDir(content === undefined ? {} : { 'metadata.yaml': content })
  return await readMetadata(dir.path)
}

test('known keys are read as paths in the image, and unknown ones are tolerated', async () => {
  const text = 'dhcpBootImageName: /a.efi\nhttpBootPath: ./b//c\nipxeScript:\nloaders: {bios: d, mips: e}\nnew: [1]'
  expect(await read(text)).toEqual({ dhcpBootImageName: 'a.efi', httpBootPath: 'b/c', loaders: { bios: 'd' } })
})

test.each([undefined, '', '# nothing\n', '---\n'])('a file that is %j says nothing', async (content) => {
  expect(await read(content)).toEqual({})
})

test.each(['utf8', 'utf16le'] as const)('a file saved by Windows as %s is read', async (encoding) => {
  expect(await read(Buffer.from('\uFEFFipxeScript: é\r\n', encoding))).toEqual({ ipxeScript: 'é' })
})

test.each([
  ['a: 1\n b: [', /metadata.yaml.*(line \d|:\d)/],
  ['- a', /expected a mapping/],
  ['ipxeScript: [a]', /ipxeScript must be a file name/],
  ['loaders: a', /loaders must map/],
  ['loaders: {bios: ../a}', /loaders.bios must name a file inside/],
  ['httpBootPath: "a\\nb"', /control character/],
  [`httpBootPath: ${'a'.repeat(256)}`, /over 255 bytes/],
  ['#'.repeat(70_000), /larger than the limit/],
])('bad file %# is refused with its fault', async (content, fault) => {
  await expect(read(content)).rejects.toThrow(fault)
})
