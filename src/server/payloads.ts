import { PayloadCache } from '../first-boot/payloads/cache.ts'
import type { TokenSource } from '../first-boot/payloads/contracts.ts'
import { RenderingProvider } from '../first-boot/payloads/provider.ts'
import { PublishedPayloads } from '../first-boot/payloads/published.ts'
import { follow, openImageKeeper, type ServerContext } from './context.ts'

const BUILD_SECONDS = [0.01, 0.05, 0.25, 1, 5, 15, 60]

/** The payloads that `ignition publish` stored, with their cache and its metrics. */
export async function openPublishedPayloads(context: ServerContext): Promise<TokenSource> {
  const { store, settings, report, metrics, resources } = context
  const cache = new PayloadCache({
    onLookup: metrics.counter('metalman_payload_cache_lookups_total', 'Look-ups of payloads', 'result'),
    onBuilt: metrics.histogram('metalman_payload_build_seconds', 'Time to build a payload', BUILD_SECONDS),
  })
  metrics.gauge('metalman_payload_cache_entries', 'Payloads in memory', () => cache.size().entries)
  metrics.gauge('metalman_payload_cache_bytes', 'Size of the payloads in memory', () => cache.size().bytes)
  const provider = new RenderingProvider(openImageKeeper(context), report)
  const payloads = resources.add(new PublishedPayloads({ store, site: settings.site, provider, cache, report }))
  await follow(context, 'Secret', (event) => payloads.onEvent(event))
  return payloads
}
