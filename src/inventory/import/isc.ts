// The host blocks of ISC dhcpd, with the options that they get from the blocks around them and from their subnet.
import { isIPv4 } from 'node:net'
import { quoted } from '../../api/names.ts'
import { sameSubnet } from '../../common/ipv4.ts'
import type { Entry, Inventory } from './entry.ts'
import { refusal } from './sheets.ts'

interface Block {
  line: number
  head: string[]
  parent?: Block
  /** By `fixed-address`, `option routers` and the like. */
  statements: Map<string, string[]>
}

const TOKEN = /"(?:[^"\\]|\\.)*"|#.*|[{};\n]|[^\s{};,#"]+/g
const MAX_DEPTH = 100

export const ISC_HOST = /(?:^|[{};])[ \t]*host\s+\S+\s*(?:#.*\n\s*)*\{/m

function parse(source: string, text: string): Block[] {
  const blocks: Block[] = []
  const open: Block[] = [{ line: 1, head: [], statements: new Map() }]
  let [line, start, words] = [1, 1, [] as string[]]
  const broken = (fault: string): Error => refusal(`${source}:${line}:`, fault, 'check it with "dhcpd -t"')
  for (const [token] of text.matchAll(TOKEN)) {
    const current = open.at(-1)
    if (token === '\n') line += 1
    else if (token === '{') {
      const block = { line: start, head: words.splice(0), parent: current, statements: new Map() }
      blocks.push(block)
      if (open.push(block) > MAX_DEPTH) throw broken(`blocks are nested more than ${MAX_DEPTH} deep`)
    } else if (token === '}') {
      if (words.length > 0 || open.length === 1) throw broken(words.length > 0 ? 'a ";" is missing' : 'a "}" is stray')
      open.pop()
    } else if (token === ';') {
      const key = words.splice(0, /^(?:option|hardware)$/i.test(words[0] ?? '') ? 2 : 1).join(' ')
      current?.statements.set(key.toLowerCase(), words.splice(0))
    } else if (!token.startsWith('#')) {
      if (words.push(token.replace(/^"|"$/g, '')) === 1) start = line
    }
  }
  if (open.length > 1) throw broken(`the block of line ${open.at(-1)?.line} is never closed`)
  return blocks
}

/** Innermost first, without the file's top level. */
function scopesOf(block: Block | undefined): Block[] {
  return block?.parent ? [block, ...scopesOf(block.parent)] : []
}

function entryOf(source: string, host: Block, subnets: Block[]): Entry {
  const place = `${source}:${host.line}`
  const name = host.statements.get('option host-name')?.[0] ?? host.head[1]
  const mac = host.statements.get('hardware ethernet') ?? []
  const [address, ...more] = host.statements.get('fixed-address') ?? []
  const faults = mac.length === 1 ? [] : ['it needs one "hardware ethernet", ended by ";"']
  if (more.length > 0) faults.push('it has several fixed addresses; keep the one for the network that it boots on')
  if (address !== undefined && !isIPv4(address))
    faults.push(`its fixed-address ${quoted(address)} is a name; write the address`)
  if (address === undefined) return { place, name, faults, settings: { mac } }

  const subnet = subnets.find(({ head: [, network = '', , mask = ''] }) => sameSubnet(address, network, mask))
  const scopes = [...scopesOf(host), ...scopesOf(subnet), scopesOf(host).at(-1)?.parent]
  const option = (key: string): string[] | undefined =>
    scopes.map((one) => one?.statements.get(`option ${key}`)).find(Boolean)
  const mask = option('subnet-mask')?.[0] ?? subnet?.head[3]
  const ip = [mask ? `${address}/${mask}` : address]
  return {
    place,
    name,
    faults,
    settings: { mac, ip, nearbyGateways: option('routers'), dns: option('domain-name-servers') },
  }
}

export function readIsc(source: string, text: string): Inventory {
  const blocks = parse(source, text)
  const of = (kind: string): Block[] => blocks.filter(({ head }) => head[0]?.toLowerCase() === kind)
  const subnets = of('subnet')
  const notes = /^[ \t]*include\s/m.test(text)
    ? [`${source}: the files that it includes are not read; import them too`]
    : []
  return { entries: of('host').map((host) => entryOf(source, host, subnets)), notes }
}
