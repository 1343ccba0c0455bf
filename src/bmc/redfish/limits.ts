export const LIMITS = {
  /** One request, from connecting to the last byte. */
  requestMs: 30_000,
  /** The first wait between two tries or polls. Each further one is twice as long. */
  firstPauseMs: 250,
  longestPauseMs: 5000,
  /** How long a BMC may put off one request as busy. */
  busyMs: 120_000,
  /** After this long, the operator is told what the wait is for. */
  silentMs: 5000,
  taskMs: 300_000,
  /** How long a new task may be 404. */
  taskAppearsMs: 15_000,
  /** All of disposal: a login that is under way, and the logout. */
  logoutMs: 4000,
  bodyBytes: 8 * 2 ** 20,
  pages: 200,
  members: 10_000,
}

export type Limits = typeof LIMITS
