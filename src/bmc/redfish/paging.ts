import { OperatorError } from '../../common/errors.ts'
import { linkAt, listAt, textAt } from './body.ts'
import type { Reply } from './reply.ts'
import type { ServiceContext } from './transport.ts'

/** Each member once, in the BMC's order. A page that leads back to an earlier one is the last. */
export async function listMembers(
  { limits, wording }: ServiceContext,
  read: (path: string) => Promise<Reply>,
  collectionPath: string,
): Promise<string[]> {
  const members = new Map<string, string>()
  const visited = new Set<string>()
  let next: string | undefined = collectionPath
  while (next !== undefined && !visited.has(next)) {
    visited.add(next)
    const { body, url }: Reply = await read(next)
    for (const member of listAt(body, 'Members')) {
      const link = linkAt(member)
      if (link) members.set(link.replace(/\/$/, ''), link)
    }
    next = textAt(body, 'Members@odata.nextLink') ?? textAt(body, '@odata.nextLink')
    if (next?.startsWith('?')) next = url.pathname + next
    if (members.size > limits.members || (next !== undefined && visited.size >= limits.pages)) {
      const limit = `the limit of ${limits.members} members or ${limits.pages} pages`
      const message = `${wording.label} lists more than ${limit} in ${wording.quote(collectionPath)}`
      throw new OperatorError('bmc-bad-reply', message)
    }
  }
  return [...members.values()]
}
