/** A Machine resource; `netboot` is merged into `spec.host.netboot`. */
export function machine(name: string, lease: Record<string, unknown>, netboot = {}, metadata = {}): any {
  return {
    apiVersion: 'metalman.dev/v1alpha1',
    kind: 'Machine',
    metadata: { name, ...metadata },
    spec: { host: { netboot: { dhcpLeases: [lease], ...netboot } } },
  }
}
