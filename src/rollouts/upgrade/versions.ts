// Kubernetes' rules on version skew. No I/O.
import coerce from 'semver/functions/coerce.js'
import compare from 'semver/functions/compare.js'
import { isKubernetesVersion, minorOf } from '../../api/cluster.ts'
import { quoted } from '../../api/names.ts'
import type { ErrorCode } from '../../common/error-codes.ts'
import { InputError } from '../../common/errors.ts'
import { unlessEmpty } from '../../common/json.ts'
import { componentOf, type Member } from '../facts.ts'

const MAX_KUBELET_LAG = 3

/** The release in a version or an image's tag, without a vendor's suffix. */
export function releaseIn(text: string | undefined): string | undefined {
  return text?.match(/(?:^|:)(v\d+\.\d+\.\d+(?:-(?:alpha|beta|rc)\.\d+)?)/)?.[1]
}

export function parseTarget(text: string): string {
  if (isKubernetesVersion(text)) return text.replace(/^v?/, 'v')
  throw new InputError('bad-version', `${quoted(text)} is not a Kubernetes version`, {
    hint: 'write it whole, as v1.34.3',
  })
}

/** An annotation may hold any text. One without a version sorts last, so that it is never behind. */
export function compareVersions(one: string, other: string): number {
  const read = (text: string): string => coerce(text, { includePrerelease: true, loose: true })?.version ?? '999.0.0'
  return compare(read(one), read(other))
}

export function kubeletVersion({ node }: Member): string {
  return releaseIn(node.status?.nodeInfo?.kubeletVersion) ?? 'v0.0.0'
}

export function componentVersions(member: Member): string[] {
  const pods = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'].map((name) => componentOf(member, name))
  return pods.flatMap((pod) => releaseIn(pod?.spec?.containers[0]?.image) ?? [])
}

/** Of the kubelet and the control plane's components, from old to new. */
export function versionsOn(member: Member): [string, ...string[]] {
  const versions: [string, ...string[]] = [kubeletVersion(member), ...componentVersions(member)]
  return versions.sort(compareVersions)
}

function refusal(target: string, reason: string, hint: string, code: ErrorCode = 'version-skew'): InputError {
  return new InputError(code, `cannot upgrade to ${target}: ${reason}`, { hint })
}

export function hasComponentsAt(member: Member, version: string): boolean {
  const versions = componentVersions(member)
  return versions.length > 0 && versions.every((found) => found === version)
}

/** The control planes that are of an earlier minor version. */
export function planesBehind(target: string, members: Member[]): Member[] {
  return members.filter((member) => componentVersions(member).some((found) => minorOf(found) < minorOf(target)))
}

function kubeletAhead(target: string, plane: string): InputError {
  const reason = `a kubelet may not be newer than control plane ${plane}`
  return refusal(target, reason, 'upgrade the control planes first', 'control-plane-behind')
}

export function requireNoneBehind(target: string, members: Member[]): void {
  for (const { name } of planesBehind(target, members)) throw kubeletAhead(target, name)
}

/**
 * Fails with `version-skew`, or with `control-plane-behind` if control planes that are not chosen must go first.
 * `apiVersion` stands for the control planes whose pods cannot be seen.
 */
export function checkSkew(target: string, members: Member[], chosen: Member[], apiVersion = target): void {
  const minor = minorOf(target)
  const planes = members.filter(({ isControlPlane }) => isControlPlane)
  const apiMinor = (member: Member): number =>
    Math.min(...(unlessEmpty(componentVersions(member)) ?? [apiVersion]).map(minorOf))
  if (planes.length === 0 && minorOf(apiVersion) < minor) throw kubeletAhead(target, apiVersion)
  for (const plane of planes.filter((member) => apiMinor(member) < minor - 1)) {
    const next = `v1.${apiMinor(plane) + 1}`
    const reason = `control plane ${plane.name} is at v1.${apiMinor(plane)}, and a minor version cannot be skipped`
    throw refusal(target, reason, `upgrade to a release of ${next} first`)
  }
  for (const member of chosen) {
    const newest = versionsOn(member).at(-1) ?? ''
    if (minorOf(newest) <= minor) continue
    const reason = `${member.name} is at ${newest}, and kubeadm cannot go back a minor version`
    throw refusal(target, reason, `choose a release of v1.${minorOf(newest)} or later`)
  }
  const behind = planes.find((member) => !chosen.includes(member) && apiMinor(member) < minor)
  if (behind && chosen.some(({ isControlPlane }) => !isControlPlane)) throw kubeletAhead(target, behind.name)
  if (!planes.some((member) => chosen.includes(member) && apiMinor(member) < minor)) return
  for (const member of members.filter((one) => minor - minorOf(kubeletVersion(one)) > MAX_KUBELET_LAG)) {
    const reason = `the kubelet of ${member.name} would be more than ${MAX_KUBELET_LAG} minor versions behind`
    throw refusal(target, reason, "bring it up to the control plane's version first")
  }
}
