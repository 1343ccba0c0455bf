/** The value of an environment variable that the user has named, as opposed to one of metalman's own settings. */
export async function readEnvironment(name: string): Promise<string | undefined> {
  return Object.hasOwn(process.env, name) ? process.env[name] : undefined
}
