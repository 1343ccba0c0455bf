// Which nodes a static pod is for, and what each has of it.
import { parseSelector } from '../../api/selector.ts'
import type { Member } from '../facts.ts'
import type { NodeRevisions, Placement, StaticPodState } from './revisions.ts'

/** By default where it was placed before, and at first on the control planes. */
export function placedOn(members: Member[], { selector, nodes }: Placement): Member[] {
  const matches = selector === undefined ? undefined : parseSelector(selector)
  return members.filter(
    ({ name, node, isControlPlane }) => nodes?.includes(name) ?? matches?.(node.metadata?.labels) ?? isControlPlane,
  )
}

/** Begins an empty one for a Node that is new, or was made anew. */
export function entryOf({ nodes }: StaticPodState, { name, node }: Member): NodeRevisions {
  const uid = node.metadata?.uid
  return Object.hasOwn(nodes, name) && nodes[name]?.uid === uid ? (nodes[name] ?? {}) : (nodes[name] = { uid })
}
