import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { stringify } from 'yaml'
import { openStore } from '../../src/store/open.ts'
import { BMC_LOGIN, BMC_SECRET, bmcCertificate, bmcSpec, startBmc } from '../support/bmc.ts'
import { BIN, cleanEnvironment, metalmanIn } from '../support/cli.ts'
import { tempDir, writeTree } from '../support/files.ts'
import { machine } from '../support/machines.ts'
import { until } from '../support/wait.ts'

/** Machines n1, n2... with the label rack=a. No output of any command may hold the password. */
async function rack(bmcs: any[], status?: unknown) {
  const dir = await tempDir()
  const metalman = async (line: string, options = {}) => {
    const result = await metalmanIn(dir.join('state'))(line.split(' '), { cwd: dir.path, ...options })
    expect(result.stdout + result.stderr).not.toContain(BMC_LOGIN.password.slice(0, 7))
    return { ...result, json: line.includes('--json') ? JSON.parse(result.stdout) : undefined }
  }
  const machines = bmcs.map((bmc, index) => {
    const netboot = bmc ? { redfish: { ...bmcSpec(bmc), ...bmc.spec } } : {}
    return {
      ...machine(`n${index + 1}`, { mac: `52:54:00:00:00:0${index}` }, netboot, { labels: { rack: 'a' } }),
      status,
    }
  })
  const input = stringify([BMC_SECRET, ...machines], { aliasDuplicateObjects: false })
  expect(await metalman('apply -f -', { input })).toMatchObject({ status: 0, stderr: '' })
  return { ...dir, metalman }
}

describe('machine power', () => {
  test('switches on, cycles and switches off, and sends nothing for a state that is right', async () => {
    await using bmc = await startBmc({ powerDelayMs: 150 })
    await using site = await rack([bmc])
    expect((await site.metalman('machine power n1 status --json')).json).toEqual({ name: 'n1', power: 'Off' })
    for (const [action, power] of [
      ['on', 'On'],
      ['on', 'On'],
      ['cycle', 'On'],
      ['off --force', 'Off'],
    ]) {
      expect(await site.metalman(`machine power n1 ${action}`)).toMatchObject({ status: 0, stdout: `n1: ${power}\n` })
    }
    expect(bmc.state.powerLog).toEqual(['On None', 'GracefulShutdown', 'On None', 'ForceOff'])
    expect(bmc.requests.filter(({ body }) => body?.ResetType)).toHaveLength(4)
    expect(bmc.state.sessions.size).toBe(0)
  })

  test('a BMC that says yes and does nothing fails', async () => {
    await using bmc = await startBmc({ behaviours: ['ignores-power'] })
    await using site = await rack([bmc])
    expect(await site.metalman('machine power n1 on --timeout 3s --json')).toMatchObject({
      status: 3,
      json: { name: 'n1', code: 'bmc-timeout', error: expect.stringContaining('still Off') },
    })
    expect(bmc.state.sessions.size).toBe(0)
  })

  test.each(['ignores-shutdown', 'no-graceful-shutdown'] as const)('%s is forced off in time', async (behaviour) => {
    await using bmc = await startBmc({ on: true, behaviours: [behaviour] })
    await using site = await rack([bmc])
    const result = await site.metalman('machine power n1 cycle --timeout 6s')
    expect(result).toMatchObject({ status: 0, stderr: expect.stringContaining('forcing the power off') })
    expect(bmc.state.powerLog).toEqual(['ForceOff', 'On None'])
  })

  test('a selector gives one result each, whatever the other BMCs do', async () => {
    await using hanging = await startBmc({ behaviours: ['hangs'] })
    await using good = await startBmc()
    const dead = await startBmc()
    await dead[Symbol.asyncDispose]()
    await using site = await rack([hanging, dead, undefined, good])
    const result = await site.metalman('machine power -l rack=a on --timeout 3s --concurrency 1 --json')
    expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('3 of 4 failed: n1, n2, n3') })
    expect(result.json).toMatchObject([
      { name: 'n1', code: 'bmc-timeout' },
      { name: 'n2', code: 'bmc-unreachable' },
      { name: 'n3', code: 'bmc-missing' },
      { name: 'n4', power: 'On' },
    ])
  })

  test('machines on one BMC take turns, and a wrong password is tried once', async () => {
    await using bmc = await startBmc({ replyDelayMs: 30 })
    await using site = await rack([bmc])
    {
      // `apply` refuses this now, but older stores can hold it.
      await using store = await openStore({ stateDir: site.join('state') })
      const redfish = bmcSpec({ url: `redfish://127.0.0.1:${bmc.port}/redfish/v1/` })
      await store.commit([{ action: 'create', resource: machine('n2', { mac: '52:54:00:00:00:01' }, { redfish }) }])
    }
    expect((await site.metalman('machine power n1 n2 status')).stdout).toBe('n1: Off\nn2: Off\n')
    const writes = bmc.requests.map(({ method }) => method).filter((method) => method !== 'GET')
    expect(writes).toEqual(['POST', 'DELETE', 'POST', 'DELETE'])
    bmc.state.credentials = { username: 'admin', password: 'another' }
    const { json } = await site.metalman('machine power n1 n2 status --json')
    expect(json.map(({ code }) => code)).toEqual(['bmc-unauthorized', 'bmc-unauthorized'])
    expect(bmc.state.failedLogins).toBe(1)
  })

  test('bad usage, a dry run and a selector without --yes contact no BMC', async () => {
    await using bmc = await startBmc({ on: true })
    await using site = await rack([bmc])
    for (const line of [
      'n1',
      'off',
      'n1 n9 off',
      '-l rack=a off',
      'n1 off --grace 1m --timeout 1m',
      'n1 on --timeout 0',
    ]) {
      expect([line, (await site.metalman(`machine power ${line}`)).status]).toEqual([line, 2])
    }
    expect((await site.metalman('machine power -l rack=a off --dry-run')).stdout).toBe(
      'n1: would power off (dry run)\n',
    )
    expect(bmc.requests).toEqual([])
    expect((await site.metalman('machine power -l rack=a off --yes --json')).json).toEqual([
      { name: 'n1', power: 'Off' },
    ])
  })

  test('Ctrl-C closes the session and starts no further machine', async () => {
    await using bmc = await startBmc({ behaviours: ['ignores-power'] })
    await using next = await startBmc()
    await using site = await rack([bmc, next])
    const args = [BIN, ...'machine power n1 n2 on --concurrency 1 --timeout 30s'.split(' ')]
    const child = spawn(process.execPath, args, { env: cleanEnvironment(site.join('state')), stdio: 'ignore' })
    const exit = once(child, 'exit')
    await until('the reset', () => bmc.requests.some(({ body }) => body?.ResetType))
    expect(bmc.state.sessions.size).toBe(1)
    child.kill('SIGINT')
    expect(await exit).toEqual([1, null])
    expect(bmc.state.sessions.size).toBe(0)
    expect(next.requests).toEqual([])
  })
})

test('machine boot-device sets, persists and clears the override', async () => {
  await using bmc = await startBmc()
  await using site = await rack([bmc])
  const set = (line) => site.metalman(`machine boot-device n1 ${line}`)
  expect((await set('disk --persistent --json')).json).toEqual({
    name: 'n1',
    device: 'disk',
    persistent: true,
    notes: [],
  })
  expect(bmc.state.boot).toMatchObject({ BootSourceOverrideTarget: 'Hdd', BootSourceOverrideEnabled: 'Continuous' })
  expect((await set('http --url http://192.0.2.1/a.efi')).stdout).toBe('n1: will boot from http once\n')
  expect(bmc.state.boot).toMatchObject({ BootSourceOverrideTarget: 'UefiHttp', HttpBootUri: 'http://192.0.2.1/a.efi' })
  expect((await set('none')).status).toBe(0)
  for (const line of ['cd', 'pxe --url http://h/a', 'http --url a.efi']) expect((await set(line)).status).toBe(2)
  expect((await set('pxe --dry-run')).status).toBe(0)
  expect(bmc.state.boot.BootSourceOverrideEnabled).toBe('Disabled')
  bmc.state.behaviours.add('no-override')
  expect(await set('pxe --json')).toMatchObject({ status: 1, json: { code: 'bmc-unsupported' } })
})

describe('certificates', () => {
  const STATUS = 'machine power n1 status --json'

  test('a changed certificate gets no request until it is pinned anew', async () => {
    const old = await startBmc()
    await using site = await rack([old])
    const first = await site.metalman(STATUS).finally(() => old[Symbol.asyncDispose]())
    expect(first.stderr).toContain(`first use: SHA-256 ${old.fingerprint}`)
    await using bmc = await startBmc({ port: old.port, certificate: await bmcCertificate() })
    const unconfirmed = await site.metalman('machine repin n1')
    expect(unconfirmed.status).toBe(2)
    expect(unconfirmed.stderr).toContain(`old: ${old.fingerprint}\nnew: ${bmc.fingerprint}`)
    await site.metalman('machine repin n1 --yes --dry-run')
    const { status, json } = await site.metalman(STATUS)
    expect([status, json.code]).toEqual([1, 'bmc-certificate'])
    for (const part of [old.fingerprint, bmc.fingerprint, 'machine repin n1']) expect(json.error).toContain(part)
    expect((await site.metalman('machine repin n1 --yes --json')).json).toMatchObject({ fingerprint: bmc.fingerprint })
    expect(bmc.requests).toEqual([])
    expect(await site.metalman(STATUS)).toMatchObject({ status: 0, stderr: '' })
  })

  test("a manifest's pin holds until another is given, or the address changes", async () => {
    await using bmc = await startBmc()
    await using other = await startBmc({ certificate: await bmcCertificate() })
    await using site = await rack([bmc], { redfish: { certFingerprint: 'AB'.repeat(32) } })
    expect((await site.metalman(STATUS)).json.code).toBe('bmc-certificate')
    expect((await site.metalman('machine repin n1 --fingerprint abc')).status).toBe(2)
    await site.metalman(`machine repin n1 --fingerprint ${bmc.fingerprint.toUpperCase()}`)
    expect(await site.metalman(STATUS)).toMatchObject({ status: 0, stderr: '' })
    await site.metalman(`machine update n1 --bmc 127.0.0.1:${other.port}`)
    expect(await site.metalman(STATUS)).toMatchObject({ status: 0, stderr: expect.stringContaining(other.fingerprint) })
  })

  test('a CA file takes the place of the pin', async () => {
    await using bmc = await startBmc()
    await using site = await rack([bmc])
    const stranger = await bmcCertificate()
    await writeTree(site.path, { right: bmc.ca, wrong: stranger.ca, key: bmc.ca + stranger.tls.key, junk: 'text' })
    for (const file of ['key', 'junk']) {
      const result = await site.metalman(`machine update n1 --bmc-ca ${file}`)
      expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining('--bmc-ca: ') })
    }
    await site.metalman('machine update n1 --bmc-ca wrong')
    expect((await site.metalman(STATUS)).json.code).toBe('bmc-certificate')
    expect(bmc.requests).toEqual([])
    await site.metalman('machine update n1 --bmc-ca right')
    expect(await site.metalman(STATUS)).toMatchObject({ status: 0, stderr: '' })
    expect((await site.metalman('machine repin n1 --yes')).status).toBe(2)
    await site.metalman('machine update n1 --unset bmc-ca')
    expect((await site.metalman(STATUS)).stderr).toContain('first use')
  })

  test('old TLS works only on request', async () => {
    const { tls } = await bmcCertificate()
    const versions = { minVersion: 'TLSv1', maxVersion: 'TLSv1', ciphers: 'DEFAULT@SECLEVEL=0' } as const
    await using bmc = await startBmc({ tls: { ...tls, ...versions } })
    await using other = await startBmc({ tls: { ...tls, ...versions } })
    await using site = await rack([bmc, { url: other.url, spec: { weakTLS: true } }])
    const powers = async () => (await site.metalman('machine power n1 n2 status --json')).json.map(({ power }) => power)
    expect(await powers()).toEqual([undefined, 'Off'])
    await site.metalman('machine update n1 --bmc-weak-tls')
    await site.metalman('machine update n2 --unset bmc-weak-tls')
    expect(await powers()).toEqual(['Off', undefined])
  })
})
