// The union of Ignition's specs 3.0.0 to 3.6.0. Unset fields are absent, never null.

export const SPEC_VERSIONS = ['3.0.0', '3.1.0', '3.2.0', '3.3.0', '3.4.0', '3.5.0', '3.6.0'] as const
export type SpecVersion = (typeof SPEC_VERSIONS)[number]

export interface Config {
  ignition: {
    version: SpecVersion
    config?: { merge?: Resource[]; replace?: Resource }
    proxy?: { httpProxy?: string; httpsProxy?: string; noProxy?: string[] }
    security?: { tls?: { certificateAuthorities?: Resource[] } }
    timeouts?: { httpResponseHeaders?: number; httpTotal?: number }
  }
  kernelArguments?: { shouldExist?: string[]; shouldNotExist?: string[] }
  passwd?: { users?: User[]; groups?: Group[] }
  storage?: {
    directories?: Directory[]
    disks?: Disk[]
    files?: File[]
    filesystems?: Filesystem[]
    links?: Link[]
    luks?: Luks[]
    raid?: Raid[]
  }
  systemd?: { units?: Unit[] }
}

export interface Resource {
  source?: string
  compression?: string
  httpHeaders?: { name: string; value?: string }[]
  verification?: { hash?: string }
}

export interface Node {
  path: string
  overwrite?: boolean
  user?: { id?: number; name?: string }
  group?: { id?: number; name?: string }
}

export interface File extends Node {
  mode?: number
  contents?: Resource
  append?: Resource[]
}

export interface Directory extends Node {
  mode?: number
}

export interface Link extends Node {
  target?: string
  hard?: boolean
}

export interface Disk {
  device: string
  wipeTable?: boolean
  partitions?: Partition[]
}

export interface Partition {
  number?: number
  label?: string
  guid?: string
  typeGuid?: string
  sizeMiB?: number
  startMiB?: number
  resize?: boolean
  shouldExist?: boolean
  wipePartitionEntry?: boolean
}

export interface Filesystem {
  device: string
  format?: string
  path?: string
  label?: string
  uuid?: string
  options?: string[]
  mountOptions?: string[]
  wipeFilesystem?: boolean
}

export interface Luks {
  name: string
  device?: string
  label?: string
  uuid?: string
  keyFile?: Resource
  options?: string[]
  openOptions?: string[]
  discard?: boolean
  wipeVolume?: boolean
  cex?: { enabled?: boolean }
  clevis?: {
    custom?: { pin?: string; config?: string; needsNetwork?: boolean }
    tang?: { url?: string; thumbprint?: string; advertisement?: string }[]
    threshold?: number
    tpm2?: boolean
  }
}

export interface Raid {
  name: string
  level?: string
  devices?: string[]
  spares?: number
  options?: string[]
}

export interface Unit {
  name: string
  enabled?: boolean
  mask?: boolean
  contents?: string
  dropins?: { name: string; contents?: string }[]
}

export interface User {
  name: string
  passwordHash?: string
  sshAuthorizedKeys?: string[]
  uid?: number
  gecos?: string
  homeDir?: string
  noCreateHome?: boolean
  primaryGroup?: string
  groups?: string[]
  noUserGroup?: boolean
  noLogInit?: boolean
  shell?: string
  system?: boolean
  shouldExist?: boolean
}

export interface Group {
  name: string
  gid?: number
  passwordHash?: string
  system?: boolean
  shouldExist?: boolean
}
