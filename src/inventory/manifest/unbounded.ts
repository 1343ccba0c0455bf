import { API_VERSION, SITE_LABEL } from '../../api/resource.ts'
import { isMapping } from '../../common/yaml-documents.ts'
import type { Problem } from '../validate.ts'

export const UNBOUNDED_VERSION = 'unbounded-cloud.io/v1alpha3'
const UNBOUNDED_SITE_LABEL = 'unbounded-cloud.io/site'

type Mapping = Record<string, unknown>

/** The mapping under `key`, if there is one. Anything else there is left for validation to refuse. */
export function child(parent: Mapping | undefined, key: string): Mapping | undefined {
  const value = parent?.[key]
  return isMapping(value) ? value : undefined
}

function fillDefaults(netboot: Mapping | undefined): void {
  const redfish = child(netboot, 'redfish')
  if (redfish) redfish.deviceID ??= '1'
  // An empty ID asks for the BMC's first system, as leaving it out does here.
  if (redfish?.deviceID === '') delete redfish.deviceID
  const passwordRef = child(redfish, 'passwordRef')
  if (passwordRef) passwordRef.key ??= 'ssh-privatekey'
  const userData = child(child(netboot, 'cloudInit'), 'userDataConfigMapRef')
  if (userData) userData.key ??= 'user-data'
}

/** Turns either shape of their Machine into ours, in place. Fields that we lack stay, for the caller to warn of. */
export function convertUnbounded(manifest: Mapping): Problem[] {
  manifest.apiVersion = API_VERSION
  const labels = child(child(manifest, 'metadata'), 'labels')
  const site = labels?.[UNBOUNDED_SITE_LABEL]
  if (labels && site !== undefined && (labels[SITE_LABEL] ??= site) !== site) {
    return [{ path: ['metadata', 'labels', SITE_LABEL], message: `differs from the label ${UNBOUNDED_SITE_LABEL}` }]
  }
  const spec = child(manifest, 'spec')
  if (!spec) return []
  const host = child(spec, 'host') ?? {}
  if (spec.pxe !== undefined && host.netboot !== undefined) {
    return [{ path: ['spec', 'pxe'], message: 'cannot be combined with spec.host.netboot; keep one of them' }]
  }
  host.netboot ??= spec.pxe
  if (host.netboot === undefined) {
    return [{ path: ['spec'], message: 'has neither host.netboot nor pxe; only machines that netboot can be applied' }]
  }
  delete spec.pxe
  spec.host = host
  fillDefaults(child(host, 'netboot'))
  return []
}
