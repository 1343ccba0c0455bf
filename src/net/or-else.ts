/** For files that may vanish, belong to other users, or not exist on this system, as those in /proc do. */
export function orElse<T>(read: () => T, fallback: T): T {
  try {
    return read()
  } catch {
    return fallback
  }
}
