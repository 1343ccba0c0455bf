import { once } from 'node:events'
import { writeFile } from 'node:fs/promises'
import { createServer } from 'node:https'
import fc from 'fast-check'
import { loginFor, readFactoryLogins } from '../../../src/inventory/scan/passwords.ts'
import { OpenResources } from '../../../src/server/resources.ts'
import { BMC_LOGIN, bmcCertificate, startBmc } from '../../support/bmc.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { ended } from '../../support/fleet.ts'

/** A BMC for each password, from 127.0.9.2 on, and a web server that is none at 127.0.9.1. */
async function delivery(passwords: string[]) {
  const resources = new OpenResources()
  const dir = resources.add(await tempDir())
  const heard: string[] = []
  const printer = createServer((await bmcCertificate()).tls, (request, response) => {
    heard.push(`${request.method} ${request.headers.authorization}`)
    response.end('{"printer": true}')
  })
  await once(printer.listen(0, '127.0.9.1'), 'listening')
  resources.add({ [Symbol.asyncDispose]: async () => printer.close().closeAllConnections() })
  const { port } = printer.address() as any
  const bmcs = []
  for (const [index, password] of passwords.entries()) {
    const description = { serial: `SERIAL${index}`, macs: [`52:54:00:00:09:0${index}`] }
    const credentials = { ...BMC_LOGIN, password }
    bmcs.push(resources.add(await startBmc({ address: `127.0.9.${index + 2}`, port, credentials, description })))
  }
  const metalman = (line: string) =>
    metalmanIn(dir.join('state'))(line.split(' ').filter(Boolean), { cwd: dir.path, input: passwords[0] })
  const scan = (flags = '') =>
    metalman(`machine scan 127.0.9.0/27 --port ${port} --bmc-username admin --bmc-password-stdin ${flags}`)
  const machines = async () => JSON.parse((await metalman('machine list --json')).stdout)
  return { dir, bmcs, heard, metalman, scan, machines, [Symbol.asyncDispose]: () => resources[Symbol.asyncDispose]() }
}

const NAMED = '--name web-{nn} --ip 192.0.2.11-192.0.2.20/24'

test('a scan lists the BMCs, tries a password once, and sends none to what is no BMC', async () => {
  await using rack = await delivery(['factory-1', 'changed-2'])
  const { stdout, stderr } = await rack.scan('--json')
  expect(JSON.parse(stdout)).toMatchObject([
    { address: '127.0.9.2', serial: 'SERIAL0', power: 'Off', nics: [{ mac: '52:54:00:00:09:00' }] },
    { address: '127.0.9.3', error: expect.stringContaining('admin') },
  ])
  expect(stdout + stderr).not.toMatch(/factory-1|Warning/)
  expect(new Set(rack.heard)).toEqual(new Set(['GET undefined']))
  expect(rack.bmcs.map(({ state }) => [state.failedLogins, state.sessions.size])).toEqual([
    [0, 0],
    [1, 0],
  ])
  expect(await rack.machines()).toEqual([])
})

test('it registers them, and repeating it changes nothing, even after a rotation', async () => {
  await using rack = await delivery(['factory-1', 'factory-1'])
  expect(await rack.scan(`${NAMED} --dry-run`)).toMatchObject(ended(0, /trusts the network/))
  expect(await rack.machines()).toEqual([])
  expect(await rack.scan(NAMED)).toMatchObject({ status: 0 })
  expect(await rack.metalman('machine rotate-password web-01 --yes')).toMatchObject({ status: 0 })
  const first = await rack.machines()
  expect(first.map(({ metadata, spec }) => [metadata.name, spec.host.netboot.dhcpLeases])).toMatchObject([
    ['web-01', [{ mac: '52:54:00:00:09:00', ipv4: '192.0.2.11' }]],
    ['web-02', [{ mac: '52:54:00:00:09:01', ipv4: '192.0.2.12' }]],
  ])
  expect(await rack.scan(NAMED)).toMatchObject({ status: 0 })
  expect(await rack.machines()).toEqual(first)
  expect(rack.bmcs[0].state.failedLogins).toBe(0)
})

test('a sheet gives each its password, and one that stays closed fails the command', async () => {
  await using rack = await delivery(['factory-1', 'per,server', 'unknown-3'])
  await writeFile(rack.dir.join('sheet.csv'), '\ufeffService Tag,iDRAC Password\r\nserial1,"per,server"\r\n')
  const result = await rack.scan('--name {serial} --passwords sheet.csv')
  expect(result.stderr).toContain('not registered: the BMCs at 127.0.9.4')
  expect(result.status).not.toBe(0)
  expect((await rack.machines()).map(({ metadata }) => metadata.name)).toEqual(['serial0', 'serial1'])
  expect(await rack.metalman('machine power serial1 status')).toMatchObject({ status: 0 })
})

test('--provision wipes nothing unasked, and bad flags register nothing', async () => {
  await using rack = await delivery(['factory-1', 'factory-1'])
  await writeFile(rack.dir.join('disk.raw'), 'disk')
  expect(await rack.scan(`${NAMED} --image ./disk.raw --provision`)).toMatchObject(ended(2, /--yes/))
  expect(await rack.scan('--name web')).toMatchObject(ended(2, /not a pattern/))
  expect(await rack.scan('--name n{n} --ip 192.0.2.5-192.0.2.5/24')).toMatchObject(ended(2, /too few/))
  expect(await rack.metalman('machine scan 127.0.0.0/8')).toMatchObject(ended(2, /65536 addresses/))
  expect(await rack.machines()).toEqual([])
})

test('an import takes the MAC "auto" from the BMC', async () => {
  await using rack = await delivery(['factory-1'])
  await writeFile(rack.dir.join('rack.csv'), `name,mac,bmc\nn1,Auto,${rack.bmcs[0].url}\n`)
  expect(await rack.metalman('machine import rack.csv --bmc-username admin --bmc-password-stdin')).toMatchObject({
    status: 0,
  })
  expect((await rack.machines())[0].spec.host.netboot.dhcpLeases).toEqual([{ mac: '52:54:00:00:09:00' }])
})

test("any password comes out of a sheet as it went in, by the BMC's MAC", async () => {
  await using dir = await tempDir()
  const property = fc.asyncProperty(
    fc.string({ minLength: 1 }).filter((text) => text.trim() !== ''),
    async (password) => {
      const row = `52:54:00:00:00:01,AC1F6B0000AA,"${password.replaceAll('"', '""')}"`
      await writeFile(dir.join('sheet.csv'), `MAC,BMC MAC,Password\n${row}\n`)
      const logins = await readFactoryLogins(dir.join('sheet.csv'))
      expect(loginFor(logins, 'ac:1f:6b:00:00:aa')?.password).toBe(password)
      expect(loginFor(logins, '52:54:00:00:00:01')).toBeUndefined()
    },
  )
  await fc.assert(property, { seed: 21, numRuns: 50 })
})
