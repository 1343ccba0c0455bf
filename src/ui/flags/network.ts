import { isIPv4 } from 'node:net'
import { Flags } from '@oclif/core'
import { isApiUrl } from '../../api/cluster.ts'
import { InputError } from '../../common/errors.ts'

function checked<T>(read: (text: string) => T | undefined, wanted: string): (text: string) => Promise<T> {
  return async (text: string): Promise<T> => {
    const value = read(text)
    if (value === undefined) throw new InputError('bad-flag', `"${text}" is not valid`, { hint: `give ${wanted}` })
    return value
  }
}

function readPort(text: string): number | 'off' | undefined {
  if (text === 'off') return text
  return /^\d{1,5}$/.test(text) && Number(text) <= 65_535 ? Number(text) : undefined
}

function readBaseUrl(text: string): string | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash || url.username) return undefined
  // This text lands in boot scripts and on kernel lines.
  return /^[\w.:/~%[\]-]+$/.test(url.href) ? url.href.replace(/\/+$/, '') : undefined
}

export const portFlag = Flags.custom<number | 'off'>({
  helpValue: 'PORT',
  parse: checked(readPort, 'a port from 1 to 65535, 0 for any free one, or "off"'),
})

export const addressFlag = Flags.custom<string>({
  helpValue: 'ADDRESS',
  parse: checked((text) => (isIPv4(text) ? text : undefined), 'an IPv4 address, such as 192.0.2.1'),
})

export const baseUrlFlag = Flags.custom<string>({
  helpValue: 'URL',
  parse: checked(readBaseUrl, 'an http or https URL with a plain path and no query, such as http://192.0.2.1:8880'),
})

export const apiServerFlag = {
  'apiserver-url': Flags.string({
    description: "The API URL to give nodes of existing clusters, in place of the cluster's published one",
    helpValue: 'URL',
    env: 'METALMAN_APISERVER_URL',
    parse: checked((text) => (isApiUrl(text) ? text : undefined), 'a URL such as https://api.example.com:6443'),
  }),
}
