import type { BootRequest } from '../../../src/bmc/bmc.ts'
import { redfishBmc } from '../../../src/bmc/redfish/bmc.ts'
import { chooseSystem, type SystemChoice } from '../../../src/bmc/redfish/choose-system.ts'
import { openRedfishService } from '../../../src/bmc/redfish/client.ts'
import type { Behaviour } from '../../../src/lab/redfish/behaviours.ts'
import { BMC_LOGIN, startBmc } from '../../support/bmc.ts'

const SYSTEMS = '/redfish/v1/Systems'
const URL = 'http://192.0.2.1:8880/bootx64.efi'
const LEASE = {
  mac: '52:54:00:00:00:02',
  ipv4: '192.0.2.20',
  subnetMask: '255.255.255.0',
  gateway: '192.0.2.254',
  dns: ['2001:db8::53', '192.0.2.53'],
}
const PXE: BootRequest = { device: 'pxe', persistent: true }
const PXE_ONCE: BootRequest = { device: 'pxe', persistent: false }
const NONE: BootRequest = { device: 'none', persistent: false }
const HTTP: BootRequest = { device: 'http', persistent: false, httpUri: URL }

type Options = Parameters<typeof startBmc>[0] & { choice?: SystemChoice; waitMs?: number }

async function connect(behaviours: Behaviour[], { choice = {}, waitMs = 20_000, ...options }: Options = {}) {
  const emulator = await startBmc({ behaviours, tls: undefined, ...options })
  const controller = new AbortController()
  const warnings: string[] = []
  const service = openRedfishService({
    ...BMC_LOGIN,
    label: 'BMC of n1',
    origin: emulator.url,
    signal: controller.signal,
    warn: (message) => warnings.push(message),
    checkFingerprint: async () => {},
  })
  const bmc = redfishBmc(service, choice, { tooSoonMs: waitMs, selfTestMs: waitMs, readBackMs: 150 })
  const { state, requests } = emulator
  return {
    bmc,
    service,
    state,
    warnings,
    controller,
    resets: () => requests.flatMap(({ body }) => body?.ResetType ?? []),
    patches: () => requests.filter(({ method }) => method === 'PATCH'),
    /** Cycles the power and tells what the host booted from. */
    async boot() {
      await bmc.requestPower('force-off')
      await bmc.requestPower('on')
      return state.powerLog.at(-1)?.replace('On ', '')
    },
    async [Symbol.asyncDispose]() {
      await bmc[Symbol.asyncDispose]()
      await emulator[Symbol.asyncDispose]()
    },
  }
}

const failure = (code: string, words: string) => ({ code, message: expect.stringContaining(words) })
const each = (...cases: Behaviour[][]) => test.each(cases.map((behaviours) => [behaviours]))

describe('choosing the system', () => {
  test.each<[string, Behaviour[], SystemChoice, string]>([
    ['the only one is taken', [], {}, '1'],
    ['a GPU baseboard listed first is passed over', ['baseboard-first', 'pages-of-one'], {}, '1'],
    ['the address wins over the deviceID', ['two-hosts'], { path: `${SYSTEMS}/2`, id: '1' }, '2'],
    ['the deviceID picks one of two hosts', ['two-hosts'], { id: '2' }, '2'],
  ])('%s', async (_, behaviours, choice, id) => {
    await using rig = await connect(behaviours)
    expect(await chooseSystem(rig.service, choice)).toBe(`${SYSTEMS}/${id}`)
  })

  test.each<[string, Behaviour[], SystemChoice, string]>([
    ['two hosts', ['two-hosts'], {}, `it lists ${SYSTEMS}/1, ${SYSTEMS}/2`],
    ['an unknown deviceID', [], { id: '7' }, `no system with the deviceID "7"; it lists ${SYSTEMS}/1`],
    ['the path of something else', [], { path: '/redfish/v1/Managers/1' }, 'no system at /redfish/v1/Managers/1'],
    ['an unknown path', [], { path: `${SYSTEMS}/7` }, `no system at ${SYSTEMS}/7; it lists ${SYSTEMS}/1`],
  ])('with %s nothing is reset, and the systems are listed', async (_, behaviours, choice, words) => {
    await using rig = await connect(behaviours, { choice })
    await expect(rig.bmc.requestPower('on')).rejects.toMatchObject(failure('bmc-ambiguous-system', words))
    expect(rig.resets()).toEqual([])
  })

  function serviceWith(systems: Record<string, object>) {
    return {
      connection: { label: 'BMC of n1' },
      root: async () => ({ Systems: { '@odata.id': SYSTEMS } }),
      members: async () => Object.keys(systems),
      get: async (path: string) => systems[path],
    } as never
  }
  const host = (Id: string) => ({ Id, Boot: {}, Actions: { '#ComputerSystem.Reset': {} } })

  test('a deviceID matches an Id, or a path with a trailing slash', async () => {
    const service = serviceWith({ '/s/a/': host('left'), '/s/b/': host('right') })
    expect(await chooseSystem(service, { id: 'right' })).toBe('/s/b/')
    expect(await chooseSystem(service, { id: 'a' })).toBe('/s/a/')
  })

  test('the default deviceID falls back to discovery, which still does not guess', async () => {
    expect(await chooseSystem(serviceWith({ '/s/HGX': {}, '/s/DGX': host('DGX') }), { id: '1' })).toBe('/s/DGX')
    const twins = serviceWith({ '/s/a': host('a'), '/s/b': host('b') })
    await expect(chooseSystem(twins, { id: '1' })).rejects.toMatchObject({ code: 'bmc-ambiguous-system' })
  })

  test('a BMC that lists no system says so', async () => {
    await expect(chooseSystem(serviceWith({}), {})).rejects.toMatchObject(failure('bmc-bad-reply', 'no computer'))
  })

  test('disposal closes the session', async () => {
    await using rig = await connect([])
    expect(await rig.bmc.inspect()).toMatchObject({ system: `${SYSTEMS}/1`, serial: 'EMU0001' })
    expect(rig.state.sessions.size).toBe(1)
    await rig.bmc[Symbol.asyncDispose]()
    expect(rig.state.sessions.size).toBe(0)
  })
})

describe('power', () => {
  test.each<[Behaviour[], string[]]>([
    [[], ['On']],
    [['reset-types-unlisted'], ['On']],
    [['reset-as-task'], ['On']],
    [['force-on-only'], ['ForceOn']],
    [['force-on-only', 'reset-types-in-action-info'], ['ForceOn']],
    [
      ['force-on-only', 'reset-types-unlisted'],
      ['On', 'ForceOn'],
    ],
    [['refuses-on-too-soon'], ['On', 'On']],
  ])('with %j the host is switched on by %j', async (behaviours, resets) => {
    await using rig = await connect(behaviours)
    await rig.bmc.requestPower('on')
    expect([rig.resets(), await rig.bmc.powerState()]).toEqual([resets, 'On'])
  })

  test.each([
    ['force-off', 'ForceOff'],
    ['shutdown', 'GracefulShutdown'],
  ] as const)('%s sends %s, and nothing once the host is off', async (request, type) => {
    await using rig = await connect(['conflict-when-already-there'], { on: true })
    await rig.bmc.requestPower(request)
    await rig.bmc.requestPower(request)
    expect([rig.resets(), await rig.bmc.powerState()]).toEqual([[type], 'Off'])
  })

  each(
    [],
    ['reset-types-in-action-info'],
    ['reset-types-unlisted'],
  )('a missing graceful shutdown is unsupported and the power button is left alone, with %j', async (behaviours) => {
    await using rig = await connect(['no-graceful-shutdown', ...behaviours], { on: true })
    await expect(rig.bmc.requestPower('shutdown')).rejects.toMatchObject(failure('bmc-unsupported', 'GracefulShutdown'))
    expect(rig.state.powerLog).toEqual([])
  })

  test('a refusal is forgiven when the host is on its way there', async () => {
    await using rig = await connect(['conflict-when-already-there'], { powerDelayMs: 60_000 })
    await rig.bmc.requestPower('on')
    await rig.bmc.requestPower('on')
    expect([rig.resets(), await rig.bmc.powerState()]).toEqual([['On', 'On'], 'PoweringOn'])
  })

  test('a conflict behind a lagging state ends once the state catches up', async () => {
    await using rig = await connect(['conflict-when-already-there', 'power-state-lags'], { powerDelayMs: 400 })
    await rig.bmc.requestPower('on')
    await rig.bmc.requestPower('on')
    expect([rig.state.powerLog, await rig.bmc.powerState()]).toEqual([['On None'], 'On'])
  })

  test('a request that comes too soon after the last change is repeated', async () => {
    await using rig = await connect(['invalid-state-while-changing'], { on: true, powerDelayMs: 400 })
    await rig.boot()
    expect(rig.state.powerLog).toEqual(['ForceOff', 'On None'])
  })

  test("repeating ends at its limit with the BMC's words", async () => {
    await using rig = await connect(['invalid-state-while-changing'], { on: true, powerDelayMs: 60_000, waitMs: 200 })
    await expect(rig.boot()).rejects.toMatchObject(failure('bmc-refused', 'not valid in this power state'))
    expect(rig.warnings).toEqual([expect.stringContaining('waiting to try again')])
  })

  test("an abort ends the waiting with the signal's reason", async () => {
    await using rig = await connect(['invalid-state-while-changing'], { on: true, powerDelayMs: 60_000 })
    const reason = new Error('interrupted')
    rig.warnings.push = () => (rig.controller.abort(reason), 0)
    await expect(rig.boot()).rejects.toBe(reason)
  })
})

describe('boot override', () => {
  each(
    [],
    ['boot-in-settings'],
    ['boot-in-settings', 'etag-required'],
    ['settings-without-boot'],
    ['boot-values-unlisted'],
    ['mode-resets-when-omitted'],
    ['needs-whole-override'],
    ['mode-refused'],
    ['mode-null'],
    ['enabled-resets-when-omitted'],
    ['enabled-refused-unchanged'],
    ['enabled-refused-unchanged', 'mode-refused'],
  )('it is set, kept, changed and cleared, and the mode stays, with %j', async (behaviours) => {
    await using rig = await connect(behaviours)
    expect(await rig.bmc.setBootDevice(PXE)).toEqual({ device: 'pxe', persistent: true, notes: [] })
    expect([await rig.boot(), await rig.boot()]).toEqual(['Pxe', 'Pxe'])
    await rig.bmc.setBootDevice({ device: 'disk', persistent: true })
    expect([await rig.boot(), await rig.boot()]).toEqual(['Hdd', 'Hdd'])
    expect(await rig.bmc.setBootDevice(NONE)).toEqual({ device: 'none', persistent: false, notes: [] })
    expect(await rig.boot()).toBe('None')
    await rig.bmc.setBootDevice(PXE_ONCE)
    expect([await rig.boot(), await rig.boot()]).toEqual(['Pxe', 'None'])
    expect(rig.state.boot.BootSourceOverrideMode).toBe('UEFI')
  })

  test('a Legacy host stays Legacy', async () => {
    await using rig = await connect([], { description: { bootMode: 'Legacy' } })
    await rig.bmc.setBootDevice(PXE)
    expect(rig.state.boot.BootSourceOverrideMode).toBe('Legacy')
  })

  each(
    ['once-only'],
    ['once-only', 'boot-values-unlisted'],
    ['continuous-becomes-once'],
  )('refused persistence fails, or is noted where one boot will do, with %j', async (behaviours) => {
    await using rig = await connect(behaviours)
    await expect(rig.bmc.setBootDevice(PXE)).rejects.toMatchObject(failure('bmc-unsupported', 'beyond the next boot'))
    expect(await rig.bmc.setBootDevice({ device: 'disk', persistent: 'if-possible' })).toEqual({
      device: 'disk',
      persistent: false,
      notes: [expect.stringContaining('next boot only')],
    })
    expect(await rig.boot()).toBe('Hdd')
  })

  test('a persistent override that the BMC used up can be set again', async () => {
    await using rig = await connect(['continuous-cleared-after-use'])
    await rig.bmc.setBootDevice(PXE)
    expect([await rig.boot(), await rig.boot()]).toEqual(['Pxe', 'None'])
    await rig.bmc.setBootDevice(PXE)
    expect(await rig.boot()).toBe('Pxe')
  })

  each(['cannot-disable'], ['cannot-disable', 'boot-values-unlisted'])(
    'an override that cannot be cleared points to the disk, with %j',
    async (behaviours) => {
      await using rig = await connect(behaviours)
      await rig.bmc.setBootDevice(PXE)
      const notes = [expect.stringContaining('cannot clear')]
      expect(await rig.bmc.setBootDevice(NONE)).toEqual({ device: 'disk', persistent: true, notes })
      expect(await rig.boot()).toBe('Hdd')
    },
  )

  test('a refusal during self-test is waited out without touching the power', async () => {
    await using rig = await connect(['refuses-during-post'], { on: true })
    await rig.bmc.setBootDevice(PXE)
    expect(rig.state.boot).toMatchObject({ BootSourceOverrideTarget: 'Pxe', BootSourceOverrideEnabled: 'Continuous' })
    expect(rig.resets()).toEqual([])
  })

  test('a self-test that never ends is not taken for a missing feature', async () => {
    await using rig = await connect(['refuses-during-post'], { powerDelayMs: 60_000, waitMs: 200 })
    await rig.bmc.requestPower('on')
    await expect(rig.bmc.setBootDevice(PXE)).rejects.toMatchObject(failure('bmc-refused', 'in POST'))
  })

  test.each<[Behaviour, string, string]>([
    ['ignores-boot', 'bmc-refused', 'accepted the boot target Pxe but shows None (Disabled)'],
    ['no-override', 'bmc-unsupported', 'has no boot override'],
    ['refuses-every-override', 'bmc-unsupported', 'not supported by this firmware'],
  ])('with %s setting fails, and there is nothing to clear', async (behaviour, code, words) => {
    await using rig = await connect([behaviour])
    await expect(rig.bmc.setBootDevice(PXE_ONCE)).rejects.toMatchObject(failure(code, words))
    expect(await rig.bmc.setBootDevice(NONE)).toMatchObject({ device: 'none' })
  })
})

describe('UEFI HTTP boot', () => {
  each(
    [],
    ['boot-in-settings'],
    ['settings-without-boot'],
    ['needs-whole-override'],
    ['mode-resets-when-omitted'],
  )('the URL is set as HttpBootUri, and an old one is cleared, with %j', async (behaviours) => {
    await using rig = await connect(behaviours)
    for (const next of [{ ...HTTP, httpUri: undefined }, PXE, NONE]) {
      expect(await rig.bmc.setBootDevice(HTTP)).toEqual({ device: 'http', persistent: false, notes: [] })
      expect(await rig.boot()).toBe('UefiHttp')
      expect(rig.state.boot).toMatchObject({ HttpBootUri: URL, BootSourceOverrideMode: 'UEFI' })
      expect((await rig.bmc.setBootDevice(next)).notes).toEqual([])
      await rig.boot()
      expect(rig.state.boot).toMatchObject({ HttpBootUri: null, BootSourceOverrideMode: 'UEFI' })
    }
  })

  test('leaving Legacy mode is noted', async () => {
    await using rig = await connect([], { description: { bootMode: 'Legacy' } })
    expect((await rig.bmc.setBootDevice(HTTP)).notes).toEqual([expect.stringContaining('from Legacy to UEFI')])
    expect(rig.state.boot.BootSourceOverrideMode).toBe('UEFI')
  })

  test("the static address goes to the card with the lease's MAC", async () => {
    await using rig = await connect([])
    expect((await rig.bmc.setBootDevice({ ...HTTP, nic: LEASE })).notes).toEqual([])
    expect(Object.fromEntries(rig.state.nics)).toEqual({
      [`${SYSTEMS}/1/EthernetInterfaces/NIC2`]: {
        DHCPv4: { DHCPEnabled: false },
        IPv4StaticAddresses: [{ Address: '192.0.2.20', SubnetMask: '255.255.255.0', Gateway: '192.0.2.254' }],
        StaticNameServers: LEASE.dns,
      },
    })
  })

  test('an address that no card takes is noted', async () => {
    await using rig = await connect([])
    const { notes } = await rig.bmc.setBootDevice({ ...HTTP, nic: { ...LEASE, mac: '52:54:00:00:00:09' } })
    expect([notes, rig.state.nics.size]).toEqual([[expect.stringContaining('needs DHCP')], 0])
  })

  each(
    ['http-uri-absent'],
    ['http-uri-refused'],
    ['http-uri-dropped'],
  )('UrlBootFile and its address stand in, and go back to DHCP, with %j', async (behaviours) => {
    await using rig = await connect([...behaviours, 'bios-url-boot-file'])
    const { notes } = await rig.bmc.setBootDevice({ ...HTTP, nic: LEASE })
    expect([notes, await rig.boot()]).toEqual([[expect.stringContaining('BIOS attributes')], 'UefiHttp'])
    expect(rig.state.bios).toEqual({
      QuietBoot: false,
      UrlBootFile: URL,
      Dhcpv4: 'Disabled',
      Ipv4Address: '192.0.2.20',
      Ipv4SubnetMask: '255.255.255.0',
      Ipv4Gateway: '192.0.2.254',
      Ipv4PrimaryDNS: '192.0.2.53',
    })
    await rig.bmc.setBootDevice({ device: 'http', persistent: false, nic: { mac: LEASE.mac } })
    await rig.boot()
    expect(rig.state.bios).toMatchObject({ UrlBootFile: '', Dhcpv4: 'Enabled' })
  })

  each(
    [],
    ['bios-job-as-task'],
    ['bios-job-queue'],
  )('HttpDev1Uri is set by a job, which a repeat leaves alone, with %j', async (behaviours) => {
    await using rig = await connect(['http-uri-absent', 'bios-http-dev', ...behaviours])
    await rig.bmc.setBootDevice({ ...HTTP, nic: LEASE })
    await rig.bmc.setBootDevice({ ...HTTP, nic: LEASE })
    expect(await rig.boot()).toBe('UefiHttp')
    expect(rig.state.bios).toMatchObject({
      HttpDev1EnDis: 'Enabled',
      HttpDev1Uri: URL,
      HttpDev1TlsMode: 'None',
      HttpDev1Interface: 'NIC2',
      HttpDev1DhcpEnDis: 'Disabled',
      HttpDev1Ip: '192.0.2.20',
      HttpDev1Mask: '255.255.255.0',
      HttpDev1Gateway: '192.0.2.254',
      HttpDev1Dns1: '192.0.2.53',
    })
    expect((await rig.bmc.setBootDevice({ ...HTTP, nic: LEASE })).notes).toEqual([])
    expect(rig.state.biosScheduled).toBe(false)
  })

  test('an https URL leaves TLS on', async () => {
    await using rig = await connect(['http-uri-absent', 'bios-http-dev'])
    await rig.bmc.setBootDevice({ ...HTTP, httpUri: 'https://192.0.2.1/a.efi' })
    await rig.boot()
    expect(rig.state.bios).toMatchObject({ HttpDev1Uri: 'https://192.0.2.1/a.efi', HttpDev1TlsMode: 'OneWay' })
  })

  test.each<[Behaviour[], string]>([
    [['http-uri-absent'], 'does not take a URL'],
    [['http-uri-dropped'], 'does not take a URL'],
    [['http-uri-refused'], 'HttpBootUri cannot be written'],
    [['http-uri-absent', 'bios-http-dev', 'bios-read-only'], 'read-only'],
  ])('with %j a URL fails before the override is set, and DHCP still serves', async (behaviours, words) => {
    await using rig = await connect(behaviours)
    const hint = expect.stringContaining('from DHCP')
    await expect(rig.bmc.setBootDevice(HTTP)).rejects.toMatchObject({ ...failure('bmc-unsupported', words), hint })
    expect(await rig.boot()).toBe('None')
    await rig.bmc.setBootDevice({ device: 'http', persistent: false })
    expect(await rig.boot()).toBe('UefiHttp')
  })

  test('an old URL that cannot be cleared is noted', async () => {
    await using rig = await connect(['http-uri-refused'])
    rig.state.boot.HttpBootUri = URL
    const { notes } = await rig.bmc.setBootDevice({ device: 'http', persistent: false })
    expect(notes).toEqual([expect.stringContaining('earlier HTTP boot URL')])
  })

  test('nothing is written where the target is not offered', async () => {
    await using rig = await connect(['no-http-target'])
    await expect(rig.bmc.setBootDevice(HTTP)).rejects.toMatchObject(failure('bmc-unsupported', 'only None, Pxe, Hdd'))
    expect(rig.patches()).toEqual([])
  })
})
