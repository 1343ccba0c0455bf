import { mkdir, readFile, symlink } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { tempDir } from '../support/files.ts'
import { butaneFile } from '../support/payloads.ts'
import { mustRun } from '../support/process.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const page = await readFile(`${ROOT}/docs/library.md`, 'utf8')
const MACHINE = `apiVersion: metalman.dev/v1alpha1
kind: Machine
metadata: { name: n1 }
spec: { host: { netboot: { dhcpLeases: [{ mac: '52:54:00:00:00:01' }] } } }`

async function runInProject(script) {
  await using project = await tempDir({
    'main.mjs': script,
    'site/a.bu': butaneFile('/etc/motd', 'local: motd'),
    'files/motd': 'hello',
    'rack.yaml': MACHINE,
  })
  await mkdir(project.join('node_modules'))
  await symlink(ROOT, project.join('node_modules/metalman'))
  return await mustRun(process.execPath, ['main.mjs'], { cwd: project.path })
}

test("the manual's example runs against the built package", async () => {
  const [config, machine] = (await runInProject(/```ts\n(.*?)```/s.exec(page)[1])).split('\n')
  expect([JSON.parse(config).storage.files[0].path, machine]).toEqual(['/etc/motd', 'n1'])
})

test('the package exports what the manual lists, and nothing else', async () => {
  const listed = (page.match(/^\| `[^|]*/gm) ?? []).flatMap((cell) => cell.match(/\w+/g))
  const exported = await runInProject("console.log(Object.keys(await import('metalman')).join())")
  expect(new Set(exported.trim().split(','))).toEqual(new Set(listed))
})
