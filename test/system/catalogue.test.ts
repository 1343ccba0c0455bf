import { readFile } from 'node:fs/promises'
import { prepareSystem } from '../../src/images/systems/prepare.ts'
import { catalogueMirror, debianSite, ubuntuSite } from '../support/catalogue-mirror.ts'
import { tempDir } from '../support/files.ts'
import { mustRun } from '../support/process.ts'

const PUBLISH = `truncate -s 64M disk.raw && printf 'label: gpt\\n,\\n' | sfdisk --quiet disk.raw
tar --create --sparse --xz --file debian disk.raw && qemu-img convert -c -O qcow2 disk.raw ubuntu`

test('a disk published as Debian and as Ubuntu publish theirs becomes the same system', async () => {
  await using dir = await tempDir()
  await mustRun('sh', ['-ec', PUBLISH], { cwd: dir.path })
  await using mirror = await catalogueMirror({
    ...debianSite('20261001-2618', await readFile(dir.join('debian'))),
    ...ubuntuSite('20261017', await readFile(dir.join('ubuntu'))),
  })
  const prepare = (reference: string) => prepareSystem({ reference, architecture: 'amd64' }, mirror.options)
  const raw = await prepare(dir.join('disk.raw'))
  expect(await prepare('debian:13')).toEqual({ ...raw, version: '20261001-2618', provisioner: 'cloud-init' })
  expect(await prepare('ubuntu:24.04')).toEqual({ ...raw, version: '20261017', provisioner: 'cloud-init' })
})
