// Where each program of a node comes from upstream. A mirror has the same paths.
import type { NodeBinary } from '../../api/binaries-schema.ts'
import type { Architecture } from '../../api/machine-schema.ts'

export interface Release {
  name: NodeBinary['name']
  origin: string
  path: string
  /** Without one, the digest is read from `PATH.sha256`. */
  sha256?: string
  /** Other names that it may have in a folder. */
  alias?: RegExp
}

const [CONTAINERD, RUNC, CNI_PLUGINS] = ['2.2.7', '1.3.6', '1.9.1']

const DIGESTS: Record<Architecture, Record<'containerd' | 'runc' | 'cni-plugins', string>> = {
  amd64: {
    containerd: 'a1df5b5398fe9002c0217de7959bb5642e8deb5be965dcfef4c012ee90c09561',
    runc: '3f3921dbbee7723e9868f97e88e51ffc910206e3ba55646e74d93d24ea76023c',
    'cni-plugins': 'b98f74a0f8522f0a83867178729c1aa70f2158f90c45a2ca8fa791db1c76b303',
  },
  arm64: {
    containerd: '5b1861b40bfdaa9078bb726eb192a8ec4c2667504b8e87c981189cfe2441bc9d',
    runc: '6be27a061ef89bb14c6cb495405bba80f46cea213b8f79378a6086b1bac6b747',
    'cni-plugins': '56171987d3947707c3563db2f4001bccaf50fd63468611b9f3cbecb1375ee7ec',
  },
}

export function kubernetesReleases(version: string, architecture: Architecture): Release[] {
  return (['kubeadm', 'kubelet', 'kubectl'] as const).map((name) => {
    return { name, origin: 'https://dl.k8s.io', path: `release/${version}/bin/linux/${architecture}/${name}` }
  })
}

/** For images that lack them. containerd's static build runs whatever the image's C library. */
export function runtimeReleases(arch: Architecture): Release[] {
  const from = (name: 'containerd' | 'runc' | 'cni-plugins', project: string, file: string, alias: string): Release => {
    const path = `${project}/releases/download/${file}`
    return { name, origin: 'https://github.com', path, sha256: DIGESTS[arch][name], alias: new RegExp(`^${alias}$`) }
  }
  return [
    from(
      'containerd',
      'containerd/containerd',
      `v${CONTAINERD}/containerd-static-${CONTAINERD}-linux-${arch}.tar.gz`,
      `containerd(?:-.*-linux-${arch})?\\.tar\\.gz`,
    ),
    from('runc', 'opencontainers/runc', `v${RUNC}/runc.${arch}`, 'runc'),
    from(
      'cni-plugins',
      'containernetworking/plugins',
      `v${CNI_PLUGINS}/cni-plugins-linux-${arch}-v${CNI_PLUGINS}.tgz`,
      `cni-plugins(?:-linux-${arch}-.*)?\\.tgz`,
    ),
  ]
}
