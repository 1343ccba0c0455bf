import { overlaid, OVERLAY_VERSIONS } from '../../api/kubeadm-overlay.ts'
import { CRI_SOCKET, type NodeModel, VOLUME_PLUGIN_DIR } from './model.ts'

export interface Argument {
  name: string
  value: string
}

export function kubeletArguments({ nodeName, nodeIps, labels, settings }: NodeModel): Argument[] {
  const values = {
    'hostname-override': nodeName,
    'node-ip': nodeIps.join(),
    'node-labels': Object.entries(labels)
      .map((pair) => pair.join('='))
      .join(','),
    'cloud-provider': settings.externalCloudProvider ? 'external' : undefined,
  }
  return Object.entries(values).flatMap(([name, value]) => (value ? [{ name, value }] : []))
}

/** What metalman decides of a kubelet's configuration, whoever writes the rest. */
export function kubeletOverrides({ settings, clusterDNS, overlay }: NodeModel): unknown {
  const own = {
    apiVersion: OVERLAY_VERSIONS.KubeletConfiguration,
    kind: 'KubeletConfiguration',
    cgroupDriver: 'systemd',
    containerRuntimeEndpoint: CRI_SOCKET,
    serverTLSBootstrap: true,
    volumePluginDir: VOLUME_PLUGIN_DIR,
    featureGates: settings.featureGates,
  }
  return { clusterDNS, ...(overlaid(own, overlay.get('KubeletConfiguration')) as object) }
}

/** For a join without kubeadm. */
export function wholeKubeletConfig(model: NodeModel): unknown {
  const base = {
    authentication: {
      anonymous: { enabled: false },
      webhook: { enabled: true },
      x509: { clientCAFile: '/etc/kubernetes/pki/ca.crt' },
    },
    authorization: { mode: 'Webhook' },
    clusterDomain: model.controlPlane.dnsDomain,
    readOnlyPort: 0,
    registerWithTaints: model.taints,
    rotateCertificates: true,
    staticPodPath: '/etc/kubernetes/manifests',
  }
  return overlaid(base, kubeletOverrides(model))
}
