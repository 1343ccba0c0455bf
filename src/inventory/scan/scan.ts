// Finds the BMCs in a range of addresses, and asks each what its server is.
import { setMaxListeners } from 'node:events'
import pLimit from 'p-limit'
import { bmcKey } from '../../api/bmc-address.ts'
import type { Machine } from '../../api/machine-schema.ts'
import type { Bmc, BmcConnection, Hardware } from '../../bmc/bmc.ts'
import { openBmc, openMachineBmc } from '../../bmc/open.ts'
import { probeBmc, type Sighted } from '../../bmc/probe.ts'
import { describeError, OperatorError, TimeoutError } from '../../common/errors.ts'
import { sleep, timeLimit } from '../../common/wait.ts'
import { neighbourMac } from '../../net/interfaces.ts'
import { isStoreFailure, type Store } from '../../store/store.ts'
import { type FactoryLogin, loginFor } from './passwords.ts'

export interface ScanOptions extends Pick<BmcConnection, 'signal' | 'warn'> {
  /** Addresses a second. */
  rate: number
  port: number
  weakTls?: boolean
  caBundle?: string
  /** For the BMCs that `factoryLogins` does not have. */
  username?: string
  password?: string
  factoryLogins: FactoryLogin[]
}

export interface FoundBmc extends Sighted {
  address: string
  /** The machine that has it already. */
  machine?: string
  login?: { username: string; password: string }
  hardware?: Hardware
  error?: string
}

/** Each holds two sockets. */
const ADDRESSES_AT_ONCE = 400
const INSPECTION_MS = 120_000

function openFound(found: FoundBmc, login: NonNullable<FoundBmc['login']>, options: ScanOptions): Promise<Bmc> {
  const label = `the BMC at ${found.address}`
  const checkFingerprint = async (shown: string): Promise<void> => {
    if (shown === found.fingerprint) return
    throw new OperatorError('bmc-certificate', `${label} showed two certificates; it got no password`, {
      hint: 'check that only one device has its address',
    })
  }
  const { signal, warn, caBundle, weakTls: weakTLS } = options
  const spec = { url: found.url, username: login.username, caBundle, weakTLS }
  return openBmc(spec, { label, signal, warn, checkFingerprint, password: login.password })
}

function loginOf({ address, root }: FoundBmc, options: ScanOptions): FoundBmc['login'] {
  const own = loginFor(options.factoryLogins, `${neighbourMac(address)} ${JSON.stringify(root)}`)
  const [username, password] = [own?.username ?? options.username, own?.password ?? options.password]
  return username !== undefined && password !== undefined ? { username, password } : undefined
}

/** A registered BMC gets its stored password, since the factory's may have been changed. */
async function identify(
  store: Store,
  found: FoundBmc,
  owner: Machine | undefined,
  options: ScanOptions,
): Promise<FoundBmc> {
  const late = (): Error => new TimeoutError('bmc-timeout', 'it did not list its hardware in time')
  using limit = timeLimit(INSPECTION_MS, late, options.signal)
  const contact = { ...options, signal: limit.signal }
  const login = owner ? undefined : loginOf(found, options)
  const known = { ...found, login, machine: owner?.metadata.name }
  try {
    await using bmc = owner
      ? await openMachineBmc(store, owner, { signal: limit.signal, warn: options.warn })
      : login && (await openFound(found, login, contact))
    return bmc ? { ...known, hardware: await bmc.inspect() } : { ...known, error: 'no login was given for it' }
  } catch (error) {
    if (options.signal.aborted || !(error instanceof OperatorError) || isStoreFailure(error)) throw error
    return { ...known, error: describeError(error) }
  }
}

/** In the order of the addresses. Each BMC is sent one password at most, and nothing else is sent any. */
export async function scanRange(store: Store, addresses: string[], options: ScanOptions): Promise<FoundBmc[]> {
  const { signal, rate, port, weakTls, caBundle } = options
  const owners = new Map((await store.list('Machine')).map((machine) => [bmcKey(machine), machine]))
  setMaxListeners(0, signal)
  let nextAt = 0
  const results = await pLimit(ADDRESSES_AT_ONCE).map(addresses, async (address) => {
    const turnAt = Math.max(nextAt, performance.now())
    nextAt = turnAt + 1000 / rate
    await sleep(turnAt - performance.now(), signal)
    const sighted = await probeBmc(address, { port, signal, weakTls, caBundle })
    const owner = owners.get(sighted?.root && port !== 443 ? `${address} ${port}` : address)
    return sighted ? identify(store, { ...sighted, address }, owner, options) : []
  })
  return results.flat()
}
