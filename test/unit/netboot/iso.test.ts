import fc from 'fast-check'
import { assembleIso } from '../../../src/netboot/iso.ts'
import { tempDir } from '../../support/files.ts'

test('any range of the CD is that part of the whole, across files in memory and on disk', async () => {
  const initrd = Buffer.alloc(70_001, 'initrd')
  await using dir = await tempDir({ initrd })
  const iso = assembleIso({
    files: { slot: Buffer.from('slot'), initrd: { path: dir.join('initrd'), size: initrd.length } },
    grubConfig: Buffer.from('boot'),
    efi: Buffer.alloc(4096, 'efi'),
    bios: Buffer.alloc(3001, 'bios'),
  })
  const read = async (from: number, to: number) => {
    const target = Buffer.alloc(to - from, 'stale')
    await iso.read(target, from)
    return target
  }
  const whole = await read(0, iso.size)
  expect([whole.indexOf(initrd) % 2048, whole.includes('stale')]).toEqual([0, false])

  const position = fc.integer({ min: 0, max: iso.size })
  const property = fc.asyncProperty(position, position, async (one, other) => {
    const [from, to] = [Math.min(one, other), Math.max(one, other)]
    return (await read(from, to)).equals(whole.subarray(from, to))
  })
  await fc.assert(property, { seed: 20 })
})
