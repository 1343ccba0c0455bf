// Node cannot tie a socket to one interface, and without that a broadcast can be neither placed nor answered.
import { closeSync } from 'node:fs'
import { endianness } from 'node:os'
import { getSystemErrorName } from 'node:util'
import koffi from 'koffi'

const AF_INET = 2
const SOCK_DGRAM = 2
const SOCK_CLOEXEC = 0x80000
const SOL_SOCKET = 1
const SO_BINDTODEVICE = 25
const SO_RCVBUFFORCE = 33
const SOCKADDR_IN_BYTES = 16

// The running program's own symbols, which finds glibc and musl alike.
const libc = koffi.load(null)
const socket = libc.func('int socket(int domain, int type, int protocol)')
const setsockopt = libc.func('int setsockopt(int fd, int level, int name, const void *value, uint32_t length)')
const bind = libc.func('int bind(int fd, const void *address, uint32_t length)')
const nameToIndex = libc.func('unsigned int if_nametoindex(const char *name)')

function checked(call: string, result: unknown): number {
  if (result !== -1) return Number(result)
  const code = getSystemErrorName(-koffi.errno())
  throw Object.assign(new Error(`${call} ${code}`), { code })
}

/** 0 when there is no such interface. One that is deleted and made again has a new index. */
export function interfaceIndex(name: string): number {
  return Number(nameToIndex(name))
}

/** A UDP socket on the wildcard address that hears and reaches one interface only. The caller owns the descriptor. */
export function bindToDevice(interfaceName: string, port: number): number {
  const fd = checked('socket', socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0))
  try {
    const name = Buffer.from(`${interfaceName}\0`)
    checked('setsockopt', setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, name.length))
    const address = Buffer.alloc(SOCKADDR_IN_BYTES)
    address[endianness() === 'LE' ? 0 : 1] = AF_INET
    address.writeUInt16BE(port, 2)
    checked('bind', bind(fd, address, address.length))
    return fd
  } catch (error) {
    closeSync(fd)
    throw error
  }
}

/** Goes past the system's ceiling where the process may (CAP_NET_ADMIN), and otherwise changes nothing. */
export function forceReceiveBuffer(fd: number, bytes: number): void {
  setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, Int32Array.of(bytes), 4)
}
