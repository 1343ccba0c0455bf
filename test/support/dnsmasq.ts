import type { Namespace } from './netns.ts'

/** A dnsmasq with no DNS and no files, which does only what `args` ask and logs to its output. */
export async function startDnsmasq(namespace: Pick<Namespace, 'start'>, args: string[]) {
  const bare = ['--no-daemon', '--conf-file=/dev/null', '--port=0', '--leasefile-ro', '--no-ping']
  const dnsmasq = namespace.start('dnsmasq', [...bare, ...args])
  await dnsmasq.waitFor('started, version')
  return dnsmasq
}
