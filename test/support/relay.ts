import { run } from './cli.ts'
import type { Namespace } from './netns.ts'

const SCRIPT = `
const [server, port, relay, mac] = process.argv.slice(1)
const packet = Buffer.alloc(300)
packet.set([1, 1, 6, 1, 7, 7, 7, 7])
packet.set([...relay.split('.').map(Number), ...mac.split(':').map((octet) => parseInt(octet, 16))], 24)
packet.set([99, 130, 83, 99, 53, 1, 1, 255], 236)
const socket = require('node:dgram').createSocket('udp4')
socket.on('message', (reply) => process.stdout.write(reply.subarray(16, 20).join('.'), () => process.exit()))
socket.bind(port === '67' ? 67 : 0, relay, () => socket.send(packet, Number(port), server))
setTimeout(() => process.exit(), 1500)`

type Route = { server?: string; port?: number; relay?: string; from?: Pick<Namespace, 'run'> }

/** The address that a server offers for a DISCOVER that a relay has passed on, or the empty string. */
export async function relayedOffer(mac: string, { server = '127.0.0.1', port = 67, relay = server, from }: Route) {
  return (await (from?.run ?? run)(process.execPath, ['-e', SCRIPT, server, String(port), relay, mac])).stdout
}
