import { bootAddressesOf, macsOf, nodeIpsOf } from '../api/machine.ts'
import { type Resource, siteOf } from '../api/resource.ts'
import { familyOf } from '../common/addresses.ts'
import { InputError } from '../common/errors.ts'

/** Something that only one machine may hold. */
export interface Claim {
  id: string
  description: string
}

/** MACs are unique everywhere; addresses only within a site, since sites may reuse private ranges. */
export function claimsOf(resource: Resource): Claim[] {
  if (resource.kind !== 'Machine') return []
  const site = siteOf(resource)
  const inSite = site ? ` of site ${site}` : ''
  const addresses = new Set([...bootAddressesOf(resource), ...nodeIpsOf(resource)])
  return [
    ...macsOf(resource).map((mac) => ({ id: `mac/${mac.toLowerCase()}`, description: `MAC ${mac}` })),
    ...[...addresses].map((one) => ({ id: `${familyOf(one)}/${site}/${one}`, description: `address ${one}${inSite}` })),
  ]
}

export function describeClash(claim: Claim, wantedBy: string, holder: string): string {
  return `${claim.description} is in use by machine "${holder}", so machine "${wantedBy}" cannot have it`
}

export function inUse(claim: Claim, wantedBy: string, holder: string): InputError {
  return new InputError('in-use', describeClash(claim, wantedBy, holder), {
    hint: `choose another, or see "metalman machine get ${holder}"`,
  })
}
