import { readdir } from 'node:fs/promises'
import { tempDir } from './files.ts'
import { mustRun } from './process.ts'

export const MIRROR = process.env.DEBIAN_MIRROR ?? 'http://deb.debian.org/debian'

/** Signed packages of one Debian release, through an apt state of its own that leaves the host's alone. */
export async function debianArchive(suite: string) {
  const state = await tempDir({
    'sources.list': `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${MIRROR} ${suite} main\n`,
    status: '',
    'lists/partial/.keep': '',
    'cache/archives/partial/.keep': '',
  })
  const options = Object.entries({
    'Dir::Etc::SourceList': state.join('sources.list'),
    'Dir::Etc::SourceParts': '-',
    'Dir::State::Lists': state.join('lists'),
    'Dir::State::Status': state.join('status'),
    'Dir::Cache': state.join('cache'),
    'APT::Architecture': 'amd64',
    'APT::Update::Error-Mode': 'any',
    'Acquire::Retries': '3',
  }).map(([name, value]) => `-o${name}=${value}`)
  const apt = (program: string, args: string[], cwd = state.path) =>
    mustRun(program, [...options, ...args], { cwd, env: { ...process.env, LC_ALL: 'C' }, timeout: 300_000 })

  await apt('apt-get', ['update']).catch(async (error) => {
    await state[Symbol.asyncDispose]()
    throw error
  })

  return {
    /** The package that a metapackage stands for. */
    resolve: async (metapackage: string) =>
      (await apt('apt-cache', ['depends', metapackage])).match(/Depends: (\S+)/)![1]!,
    /** Unpacks the packages, without their dependencies, into one tree. */
    async unpack(packages: string[], root: string) {
      await using downloads = await tempDir()
      await apt('apt-get', ['download', ...packages], downloads.path)
      for (const file of await readdir(downloads.path)) await mustRun('dpkg-deb', ['-x', downloads.join(file), root])
    },
    [Symbol.asyncDispose]: state[Symbol.asyncDispose],
  }
}
