// What a boot template sees, under the Go names that netboot images use. Boot files are public, so every field is
// picked by name: nothing that is added to a Machine reaches them by accident.
import type { ClusterInfo } from '../api/cluster-schema.ts'
import type { BmcSpec, BootNic, Machine, NetbootSpec } from '../api/machine-schema.ts'
import { bmcOf, bootNicsOf, netbootOf, specOf } from '../api/machine.ts'
import { hex, toBytes } from '../go-template/bytes.ts'
import { renderTemplate } from '../go-template/render.ts'
import {
  list,
  type Members,
  nilPointer,
  readMember,
  stringList,
  stringMap,
  struct,
  type Value,
} from '../go-template/values.ts'
import { installerBoot } from './kernel-line.ts'

export interface BootContext {
  machine: Machine
  /** The NIC that is asking. The machine's first stands in when that is not known. */
  lease: BootNic | undefined
  serveUrl: string
  installRequested: boolean
  discovers?: boolean
  apiserverUrl?: string
  /** From `--install-script`. */
  installScript?: () => string | undefined
  /** What its cluster publishes. */
  clusterInfo?: ClusterInfo
}

function text(value = ''): string {
  return toBytes(value)
}

function pointer<T>(type: string, source: T | undefined, fields: (source: T) => Members): Value {
  return source === undefined ? nilPointer(`*v1alpha3.${type}`) : struct(`*v1alpha3.${type}`, fields(source))
}

function leaseFields(lease: BootNic): Members {
  return {
    IPv4: text(lease.ipv4),
    MAC: text(lease.mac),
    SubnetMask: text(lease.subnetMask),
    Gateway: text(lease.gateway),
    DNS: stringList(lease.dns),
  }
}

function nameFields({ name }: { name: string }): Members {
  return { Name: text(name) }
}

function referenceFields(reference: { name: string; namespace?: string }): Members {
  return { ...nameFields(reference), Namespace: text(reference.namespace) }
}

function keyFields(reference: { name: string; namespace?: string; key: string }): Members {
  return { ...referenceFields(reference), Key: text(reference.key) }
}

function netbootValue(netboot: NetbootSpec, redfish: BmcSpec | undefined): Value {
  const architecture = netboot.architecture ?? 'amd64'
  const bootProtocol = netboot.bootProtocol ?? 'PXE'
  const leases = (): Value[] => netboot.dhcpLeases.map((lease) => struct('v1alpha3.DHCPLease', leaseFields(lease)))
  const fields: Members = {
    Image: text(netboot.image),
    NetbootImage: text(netboot.netbootImage),
    PullSecretRef: pointer('NamespacedSecretReference', netboot.pullSecretRef, referenceFields),
    NetbootPullSecretRef: pointer('NamespacedSecretReference', netboot.netbootPullSecretRef, referenceFields),
    Architecture: architecture,
    BootProtocol: bootProtocol,
    TargetDisk: text(netboot.targetDisk),
    DHCPLeases: () => list('[]v1alpha3.DHCPLease', leases()),
    Redfish: () =>
      pointer('RedfishSpec', redfish, (bmc) => ({
        // A URL can carry a password before its host.
        URL: text(bmc.url.replace(/\/\/.*@/s, '//')),
        Username: text(bmc.username),
        DeviceID: text(bmc.deviceID),
        PasswordRef: struct('v1alpha3.SecretKeySelector', keyFields(bmc.passwordRef)),
      })),
    CloudInit: pointer('CloudInitSpec', netboot.cloudInit, ({ userDataConfigMapRef }) => ({
      UserDataConfigMapRef: pointer('ConfigMapKeySelector', userDataConfigMapRef, keyFields),
    })),
  }
  return struct('*v1alpha3.PXESpec', fields, { TargetArchitecture: architecture, TargetBootProtocol: bootProtocol })
}

/** Older images install when the counter in the spec is above the one in the status. */
function counters(type: string, pending: boolean): Value {
  return struct(`*v1alpha3.${type}`, { RebootCounter: BigInt(pending), RepaveCounter: BigInt(pending) })
}

function specValue({ machine, installRequested }: BootContext): Value {
  const spec = specOf(machine)
  const netboot = netbootValue(netbootOf(machine), bmcOf(machine))
  const fields: Members = {
    SSH: nilPointer('*v1alpha3.SSHSpec'),
    Host: struct('*v1alpha3.HostSpec', { Netboot: netboot }),
    PXE: netboot,
    Kubernetes: () =>
      pointer('KubernetesSpec', spec.kubernetes, (kubernetes) => ({
        Version: text(kubernetes.version),
        NodeRef: pointer('LocalObjectReference', kubernetes.nodeRef, nameFields),
        NodeLabels: stringMap(kubernetes.nodeLabels),
        RegisterWithTaints: stringList(kubernetes.registerWithTaints),
        BootstrapTokenRef: struct('v1alpha3.LocalObjectReference', { Name: text(kubernetes.bootstrapTokenRef?.name) }),
      })),
    Agent: nilPointer('*v1alpha3.AgentSpec'),
    Operations: counters('OperationsSpec', installRequested),
  }
  return struct('v1alpha3.MachineSpec', fields, { Netboot: netboot })
}

function machineValue(context: BootContext): Value {
  const { metadata, status, kind, apiVersion } = context.machine
  const meta: Members = {
    ...referenceFields(metadata),
    UID: text(metadata.uid),
    Generation: BigInt(metadata.generation ?? 0),
    Labels: () => stringMap(metadata.labels),
    Annotations: () => stringMap(metadata.annotations),
  }
  const fields: Members = {
    ObjectMeta: struct('v1.ObjectMeta', meta),
    Spec: () => specValue(context),
    Status: () =>
      struct('v1alpha3.MachineStatus', {
        Phase: text(status?.phase),
        Operations: counters('OperationsStatus', false),
      }),
  }
  const extras: Members = { Kind: kind, APIVersion: apiVersion }
  for (const name of Object.keys(meta)) extras[name] = extras[`Get${name}`] = () => readMember(meta, name)
  return struct('*v1alpha3.Machine', fields, extras)
}

function agentConfigJson({ machine, serveUrl, apiserverUrl = '', clusterInfo }: BootContext): string {
  const {
    version = clusterInfo?.version ?? '',
    nodeLabels = {},
    registerWithTaints = null,
  } = specOf(machine).kubernetes ?? {}
  const config = {
    MachineName: machine.metadata.name,
    Cluster: {
      CaCertBase64: btoa(clusterInfo?.ca ?? ''),
      ClusterDNS: clusterInfo?.clusterDNS?.[0] ?? '',
      Version: version,
    },
    Kubelet: { ApiServer: apiserverUrl, Auth: {}, Labels: nodeLabels, RegisterWithTaints: registerWithTaints },
    CRI: {},
    CNI: {},
    Attest: { URL: serveUrl },
  }
  // Images put this in a YAML block indented by four. YAML 1.1 also ends a line at U+0085, U+2028 and U+2029.
  const json = JSON.stringify(config, null, 2).replace(/[\u007f-\u009f\u2028\u2029]/g, (character) => {
    return `\\u${hex(character.charCodeAt(0), 4)}`
  })
  return text(json.replaceAll('\n', '\n    '))
}

function installerValue({ machine, lease, serveUrl, discovers }: BootContext): Value {
  const boot = installerBoot(machine, lease ?? bootNicsOf(machine)[0], serveUrl, discovers)
  const { host, pathname } = new URL(serveUrl)
  return struct('netboot.installer', {
    Kernel: text(boot.kernel),
    Initrd: text(boot.initrd),
    Arguments: text(boot.arguments),
    Console: text(boot.console),
    GrubDevice: text(`(http,${host})${pathname.replace(/\/$/, '')}`),
  })
}

function bootData(context: BootContext): Value {
  const { machine, lease, installRequested } = context
  return struct('netboot.templateData', {
    Machine: () => machineValue(context),
    BootLease: () => pointer('DHCPLease', lease ?? bootNicsOf(machine)[0], leaseFields),
    ServeURL: text(context.serveUrl),
    ApiserverURL: text(context.apiserverUrl),
    InstallRequested: installRequested,
    Installer: () => installerValue(context),
    SpecRepaveCounter: BigInt(installRequested),
    StatusRepaveCounter: 0n,
    KubernetesVersion: text(specOf(machine).kubernetes?.version ?? context.clusterInfo?.version),
    ClusterDNS: text(context.clusterInfo?.clusterDNS?.[0]),
    AgentConfigJSON: () => agentConfigJson(context),
    InstallScript: () => text(context.installScript?.()),
    InstallEnv: stringList(),
    VirtualMedia: false,
    ArtifactRoot: '',
    MediaCallbackURL: '',
    DHCPHoldLease: false,
  })
}

/** One `.tmpl` file of a netboot image, for one machine. `name` is for errors. */
export function renderBootTemplate({
  name,
  source,
  ...context
}: BootContext & { name: string; source: Buffer }): Buffer {
  return renderTemplate(name, source, bootData(context))
}
