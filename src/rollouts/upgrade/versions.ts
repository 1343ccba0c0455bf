// Kubernetes' rules on version skew. No I/O.
import coerce from 'semver/functions/coerce.js'
import compare from 'semver/functions/compare.js'
import { isKubernetesVersion, minorOf } from '../../api/cluster.ts'
import { quoted } from '../../api/names.ts'
import type { ErrorCode } from '../../common/error-codes.ts'
import { InputError } from '../../common/errors.ts'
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

function componentVersions(member: Member): string[] {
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

/** Fails with `version-skew`, or with `control-plane-behind` if control planes that are not chosen must go first. */
export function checkSkew(target: string, members: Member[], chosen: Member[]): void {
  const minor = minorOf(target)
  const planes = members.filter(({ isControlPlane }) => isControlPlane)
  const apiMinor = (member: Member): number => Math.min(...componentVersions(member).map(minorOf))
  for (const plane of planes.filter((member) => apiMinor(member) < minor - 1)) {
    const next = `v1.${apiMinor(plane) + 1}`
    const reason = `control plane ${plane.name} is at v1.${apiMinor(plane)}, and a minor version cannot be skipped`
    throw refusal(target, reason, `upgrade to a release of ${next} first`)
  }
  for (const member of chosen) {
    const newest = versionsOn(member).at(-1) ?? ''
    if (compareVersions(newest, target) <= 0) continue
    throw refusal(target, `${member.name} is at ${newest}, and kubeadm cannot go back`, `choose ${newest} or later`)
  }
  const behind = planes.find((member) => !chosen.includes(member) && apiMinor(member) < minor)
  if (behind && chosen.some(({ isControlPlane }) => !isControlPlane)) {
    const reason = `a kubelet may not be newer than control plane ${behind.name}`
    throw refusal(target, reason, 'upgrade the control planes first', 'control-plane-behind')
  }
  if (!planes.some((member) => chosen.includes(member) && apiMinor(member) < minor)) return
  for (const member of members.filter((one) => minor - minorOf(kubeletVersion(one)) > MAX_KUBELET_LAG)) {
    const reason = `the kubelet of ${member.name} would be more than ${MAX_KUBELET_LAG} minor versions behind`
    throw refusal(target, reason, "bring it up to the control plane's version first")
  }
}
