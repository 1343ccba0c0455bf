export interface Limits {
  /** One request, from connecting to the last byte, unless the connection says otherwise. */
  requestMs: number
  /** The first wait between two tries or polls. Each further one is twice as long. */
  firstPauseMs: number
  longestPauseMs: number
  /** How long a BMC may put off one request as busy. */
  busyMs: number
  /** After this long, the operator is told what the wait is for. */
  silentMs: number
  taskMs: number
  /** How long a new task may be 404. */
  taskAppearsMs: number
  /** All of disposal: a login that is under way, and the logout. */
  logoutMs: number
  bodyBytes: number
  pages: number
  members: number
}

export const LIMITS: Limits = {
  requestMs: 30_000,
  firstPauseMs: 250,
  longestPauseMs: 5000,
  busyMs: 120_000,
  silentMs: 5000,
  taskMs: 300_000,
  taskAppearsMs: 15_000,
  logoutMs: 4000,
  bodyBytes: 8 * 2 ** 20,
  pages: 200,
  members: 10_000,
}
