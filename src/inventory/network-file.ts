import { MAX_NETWORK_LENGTH } from '../api/machine-schema.ts'
import { readText, sourceName } from '../common/read-text.ts'
import { isObject, type JsonObject } from '../common/json.ts'

/** What `spec.os.network` is to hold: the file's mapping, or its text if that is a template. */
export async function readNetworkFile(path: string): Promise<string | JsonObject> {
  const text = await readText(path, MAX_NETWORK_LENGTH)
  if (text.includes('{{')) return text
  const { parseNetworkText } = await import('../store/profiles/read-network.ts')
  const document = parseNetworkText(text, sourceName(path))
  const network = isObject(document) && Object.keys(document).join() === 'network' ? document.network : document
  // Anything else is kept as text, for the checks to name its fault.
  return isObject(network) ? network : text
}
