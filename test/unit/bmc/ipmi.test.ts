import fc from 'fast-check'
import { ipmiBmc } from '../../../src/bmc/ipmi/bmc.ts'
import { setBootDevice } from '../../../src/bmc/ipmi/boot.ts'
import { describeFailure, quoteOutput } from '../../../src/bmc/ipmi/failure.ts'
import { describeHardware } from '../../../src/bmc/ipmi/inspect.ts'
import { encodeBootFlags, parseBootFlags, parseFields, parsePower } from '../../../src/bmc/ipmi/replies.ts'

const who = { label: 'BMC of n1', username: 'admin' }
const NO_SESSION = 'Error: Unable to establish IPMI v2 / RMCP+ session'
const RAW = 'Unable to send RAW command (channel=0x0 netfn=0x0 lun=0x0 cmd=0x8'
const printed = (bytes: number[]) => ` ${bytes.map((byte) => byte.toString(16).padStart(2, '0')).join(' ')}\n`

describe('failures', () => {
  test.each([
    [`> RAKP 2 HMAC is invalid\n${NO_SESSION}`, 'bmc-unauthorized'],
    [`RAKP 2 message indicates an error : unauthorized name\n${NO_SESSION}`, 'bmc-unauthorized'],
    [`RAKP 2 message indicates an error : unauthorized role\n${NO_SESSION}`, 'bmc-forbidden'],
    ['Set Chassis Power Control to Up/On failed: Insufficient privilege level', 'bmc-forbidden'],
    ['Error in open session response message : invalid authentication algorithm', 'bmc-unsupported'],
    ['Error in open session response message : insufficient resources for session', 'bmc-refused'],
    [`Get Auth Capabilities error\n${NO_SESSION}`, 'bmc-unreachable'],
    ['> Error: no response from RAKP 1 message', 'bmc-timeout'],
    [`${RAW})`, 'bmc-timeout'],
    [`${RAW} rsp=0x80): Unknown (0x80)`, 'bmc-unsupported'],
    ['Set Chassis Power Control to Soft failed: Invalid data field in request', 'bmc-unsupported'],
    ['Invalid completion code received: Invalid command\nSet Chassis Power Control failed: Node busy', 'bmc-refused'],
  ])('%j is %s', (output, code) => {
    expect(describeFailure(output, who).code).toBe(code)
  })

  test("a message carries ipmitool's words without its chatter", () => {
    expect(describeFailure('Loading IANA PEN Registry...\n> RAKP 2 HMAC is invalid\n\n', who).message).toBe(
      'BMC of n1 refused user "admin" (ipmitool: RAKP 2 HMAC is invalid)',
    )
  })

  test('any output is quoted as one short line without control characters', () => {
    const property = fc.property(fc.string({ unit: 'binary-ascii', maxLength: 900, size: 'max' }), (output) => {
      expect(quoteOutput(output)).toMatch(/^[ -~]{0,400}$/)
    })
    fc.assert(property, { seed: 623 })
  })

  test.each([{ password: 'é'.repeat(11) }, { password: 'a\0b' }, { username: 'u'.repeat(17) }])(
    '%j is refused without being shown',
    async (login) => {
      const connection = { ...who, password: 'p', signal: new AbortController().signal, warn: () => {}, ...login }
      await using bmc = ipmiBmc({ host: '127.0.0.1', port: 0 }, connection)
      await expect(bmc.powerState()).rejects.toMatchObject({
        exitCode: 2,
        message: `BMC of n1: IPMI cannot carry this ${Object.keys(login)[0]}`,
      })
    },
  )
})

describe('replies', () => {
  test('only a stated power state is one', () => {
    const outputs = ['Chassis Power is on\n', 'Chassis Power is off\n', 'Chassis Power is online', '']
    expect(outputs.map(parsePower)).toEqual(['On', 'Off', undefined, undefined])
  })

  test('boot flags survive a round trip and set no other bit', () => {
    const device = fc.constantFrom('none', 'pxe', 'disk')
    const flags = fc.record({ valid: fc.boolean(), persistent: fc.boolean(), efi: fc.boolean(), device })
    const property = fc.property(flags, (value) => {
      const bytes = encodeBootFlags(value)
      expect(parseBootFlags(printed([1, 5, ...bytes]))).toEqual(value)
      expect([bytes[0]! & 0x1f, bytes[1]! & 0xf3, ...bytes.slice(2)]).toEqual([0, 0, 0, 0, 0])
    })
    fc.assert(property, { seed: 623 })
  })

  test.each(['', ' 01 05 80', ' 01 04 80 04 00', ' 01 05 8g 04 00'])('%j holds no boot flags', (output) => {
    expect(parseBootFlags(output)).toBeUndefined()
  })

  test('a field keeps its value, colons included', () => {
    const property = fc.property(fc.string(), (value) => {
      expect(parseFields(` Product Name   : ${value}\r\n`).get('Product Name')).toBe(value.trim() || undefined)
    })
    fc.assert(property, { seed: 623 })
  })

  test('the board speaks where the product area holds filler', () => {
    const fru = ` Board Mfg Date : Mon Jan  1 00:00:00 1996
      Board Mfg : Acme
      Board Product : X9
      Board Serial : B7
      Product Manufacturer :
      Product Name : To be filled by O.E.M.
      Product Serial : 0123456789`
    const guid = 'System GUID : 00000000-0000-0000-0000-000000000000'
    expect(describeHardware({ fru, controller: 'Firmware Revision : 3.45', guid })).toEqual({
      manufacturer: 'Acme',
      model: 'X9',
      serial: 'B7',
      firmware: { bmc: '3.45' },
      cpu: {},
      resetTypes: [],
      nics: [],
      drives: [],
    })
  })
})

// ipmi_sim stores only the device, so the flags beside it are checked here.
describe('boot device', () => {
  function chassis(flags: number[], { store = (data: number[]) => data, refuses = (_set: number[]) => false } = {}) {
    const writes: number[][] = []
    async function run(...command: string[]) {
      const [, code, ...data] = command.slice(1).map(Number)
      if (code === 9) return printed([1, 5, ...flags])
      if (refuses(data)) throw describeFailure(`${RAW} rsp=0xcc): Invalid data field in request`, who)
      writes.push(data)
      if (data[0] === 5) flags = store(data.slice(1))
      return '\n'
    }
    const set = (device, persistent, mode?) => setBootDevice({ run } as any, who.label, { device, persistent, mode })
    return { writes, set }
  }
  const LEGACY = [0x80, 0, 0, 0, 0]

  test.each([
    ['pxe', false, 0x80, [0x80, 0x04]],
    ['pxe', false, 0x20, [0xa0, 0x04]],
    ['disk', true, 0xa0, [0xe0, 0x08]],
  ])('%s (persistent: %s) keeps the mode of flags %d and stops the time-out', async (device, persistent, was, now) => {
    const bmc = chassis([was, 0x80, 0, 0, 0])
    expect(await bmc.set(device, persistent)).toEqual({ device, persistent, notes: [] })
    expect(bmc.writes).toEqual([
      [3, 0x08],
      [5, ...now, 0, 0, 0],
    ])
  })

  test.each([
    ['UEFI', 0x00, 0xa0],
    ['Legacy', 0xa0, 0x80],
  ])('the mode %s is asked for, whatever the BMC showed', async (mode, was, now) => {
    const bmc = chassis([was, 0, 0, 0, 0])
    expect((await bmc.set('pxe', false, mode)).notes).toEqual([])
    expect(bmc.writes.at(-1)).toEqual([5, now, 0x04, 0, 0, 0])
  })

  test('none withdraws the override and keeps the mode', async () => {
    const bmc = chassis([0xe0, 0x04, 0, 0, 0])
    expect(await bmc.set('none', true)).toEqual({ device: 'none', persistent: false, notes: [] })
    expect(bmc.writes).toEqual([[5, 0x20, 0, 0, 0, 0]])
  })

  test('an untold mode and a time-out that stays on are noted', async () => {
    const { notes } = await chassis([0, 0, 0, 0, 0], { refuses: ([option]) => option === 3 }).set('pxe', false)
    expect(notes).toEqual([expect.stringContaining('EFI flag was left off'), expect.stringContaining('60 seconds')])
  })

  test('an override that was accepted and not stored fails', async () => {
    await expect(chassis(LEGACY, { store: () => LEGACY }).set('pxe', false)).rejects.toThrow('but reports none')
  })

  test('an override that the BMC marks as not valid fails', async () => {
    const bmc = chassis(LEGACY, { store: () => [0x20, 0x04, 0, 0, 0] })
    await expect(bmc.set('pxe', false)).rejects.toThrow('but reports none')
  })

  test.each([
    ['drops', { store: ([first, ...rest]) => [first & ~0x40, ...rest] }],
    ['refuses', { refuses: ([option, first]) => option === 5 && (first & 0x40) !== 0 }],
  ])('a BMC that %s persistence fails only where it is required', async (_verb, behaviour) => {
    await expect(chassis(LEGACY, behaviour).set('disk', true)).rejects.toMatchObject({ code: 'bmc-unsupported' })
    expect(await chassis(LEGACY, behaviour).set('disk', 'if-possible')).toEqual({
      device: 'disk',
      persistent: false,
      notes: [expect.stringContaining('next boot only')],
    })
  })
})
