// The part of netplan's version 2 that every system can be given. netplan drops a whole file for one unknown key.
import { isIP } from 'node:net'
import { z } from 'zod'
import { canonicalAddress, parseCidr } from '../common/addresses.ts'
import { boolean, checked, wholeNumber } from './metadata-schema.ts'
import { normalizeMac } from './names.ts'

const MAX_ENTRIES = 256
const BOND_MODES = [
  'balance-rr',
  'active-backup',
  'balance-xor',
  'broadcast',
  '802.3ad',
  'balance-tlb',
  'balance-alb',
] as const

const listOf = <T extends z.ZodType>(entry: T): z.ZodArray<T> =>
  z.array(entry).max(MAX_ENTRIES, `has more than ${MAX_ENTRIES} entries`)

export const ipAddress = checked((text) => isIP(text) !== 0 && !text.includes('%'), 'is not an IP address').overwrite(
  canonicalAddress,
)

const canonicalCidr = (text: string): string => text.replace(/^[^/]+/, canonicalAddress)
const cidr = checked(
  (text) => parseCidr(text) !== undefined,
  'is not an address with a prefix length, such as 10.0.0.5/24',
).overwrite(canonicalCidr)
const isDestination = (text: string): boolean =>
  parseCidr(text) !== undefined || (isIP(text) !== 0 && !text.includes('%'))
const subnet = checked(isDestination, 'is not a subnet such as 10.8.0.0/16').overwrite(canonicalCidr)
const mac = checked((text) => normalizeMac(text) !== undefined, 'is not a MAC address').overwrite(
  (text) => normalizeMac(text) ?? text,
)
const id = checked(
  (text) => /^[a-z\d][\w.-]{0,31}$/i.test(text),
  'is not a name of up to 32 letters, digits, ".", "_" and "-"',
)
const glob = checked((text) => /^[\w.*?[\]-]{1,64}$/.test(text), 'is not a name or a pattern such as en*')
const [metric, table, mtu] = [wholeNumber(0, 2 ** 32 - 1), wholeNumber(1, 2 ** 32 - 1), wholeNumber(68, 65_535)]
const milliseconds = wholeNumber(0, 3_600_000, 'ms')
/** Whichever the system has is used. */
const renderer = z.enum(['networkd', 'NetworkManager']).transform(() => undefined)

const route = z
  .strictObject({
    via: ipAddress,
    from: ipAddress,
    'on-link': boolean,
    scope: z.enum(['global', 'link', 'host']),
    metric,
    table,
    mtu,
  })
  .partial()
  .extend({
    to: z.union([z.literal('default'), subnet], { error: 'must be "default" or a subnet such as 10.8.0.0/16' }),
  })

const dhcpOverrides = z.strictObject({ 'route-metric': metric, 'use-dns': boolean, 'use-routes': boolean }).partial()

const link = z
  .strictObject({
    renderer,
    dhcp4: boolean,
    dhcp6: boolean,
    'dhcp-identifier': z.enum(['mac', 'duid']),
    'dhcp4-overrides': dhcpOverrides,
    'dhcp6-overrides': dhcpOverrides,
    'accept-ra': boolean,
    'link-local': listOf(z.enum(['ipv6'])),
    optional: boolean,
    macaddress: mac,
    mtu,
    addresses: listOf(cidr),
    gateway4: ipAddress,
    gateway6: ipAddress,
    routes: listOf(route),
    'routing-policy': listOf(
      z.strictObject({ from: subnet, to: subnet, priority: metric }).partial().extend({ table }),
    ),
    nameservers: z
      .strictObject({
        addresses: listOf(ipAddress),
        search: listOf(checked((text) => /^[a-z\d][a-z\d.-]{0,252}$/i.test(text), 'is not a domain')),
      })
      .partial(),
  })
  .partial()

const ethernet = link.extend({
  match: z.strictObject({ macaddress: mac, name: glob, driver: glob }).partial().optional(),
  'set-name': id.optional(),
  wakeonlan: boolean.optional(),
})

const bondParameters = z
  .strictObject({
    mode: z.enum(BOND_MODES),
    'lacp-rate': z.enum(['slow', 'fast']),
    'transmit-hash-policy': z.enum(['layer2', 'layer2+3', 'layer3+4', 'encap2+3', 'encap3+4']),
    'ad-select': z.enum(['stable', 'bandwidth', 'count']),
    'mii-monitor-interval': milliseconds,
    'up-delay': milliseconds,
    'down-delay': milliseconds,
    'min-links': wholeNumber(0, MAX_ENTRIES),
    primary: id,
  })
  .partial()

const bond = link.extend({ interfaces: listOf(id).min(1, 'is empty'), parameters: bondParameters.optional() })
const vlan = link.extend({ id: wholeNumber(1, 4094), link: id })
const bridgeParameters = z
  .strictObject({ stp: boolean, 'forward-delay': wholeNumber(0, 30, 's'), priority: wholeNumber(0, 65_535) })
  .partial()
const bridge = link.extend({ interfaces: listOf(id).optional(), parameters: bridgeParameters.optional() })

const byId = <T extends z.ZodType>(entry: T): z.ZodOptional<z.ZodRecord<z.ZodString, T>> =>
  z
    .record(id, entry)
    .refine((all) => Object.keys(all).length <= MAX_ENTRIES, `has more than ${MAX_ENTRIES} entries`)
    .optional()

export const networkSchema = z.strictObject({
  version: z.preprocess(Number, z.literal(2, 'must be 2; version 1 is not read')).optional(),
  renderer: renderer.optional(),
  ethernets: byId(ethernet),
  bonds: byId(bond),
  vlans: byId(vlan),
  bridges: byId(bridge),
})

export type Network = z.infer<typeof networkSchema>
export type Route = z.infer<typeof route>
export type BondParameters = z.infer<typeof bondParameters>
export type Link = { name: string } & (
  | ({ kind: 'ethernets' } & z.infer<typeof ethernet>)
  | ({ kind: 'bonds' } & z.infer<typeof bond>)
  | ({ kind: 'vlans' } & z.infer<typeof vlan>)
  | ({ kind: 'bridges' } & z.infer<typeof bridge>)
)
