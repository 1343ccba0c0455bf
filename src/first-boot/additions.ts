/** What metalman itself puts on a machine, whichever first-boot tool does it. The operator's configs win over it. */
export interface Additions {
  /** Owned by root. `/usr` is read-only on some systems. */
  files: { path: string; mode: number; bytes: Uint8Array; isForIgnition?: boolean }[]
  /** Written to /etc/systemd/system. An enabled one also starts in the first boot. A drop-in is one of the files. */
  units: { name: string; contents: string; enabled: boolean }[]
}

export const NO_ADDITIONS: Additions = { files: [], units: [] }
