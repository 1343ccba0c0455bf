import { writeFile } from 'node:fs/promises'
import { mustRun } from './process.ts'
import type { Rack } from './rack.ts'

/** Installs the image with a new key and that config, and gives a way to run commands on the machine over SSH. */
export async function installWithSsh(rack: Rack, image: string, user: string, config: string, ...flags: string[]) {
  const [key, configFile] = [rack.folder.join('key'), rack.folder.join('config.yaml')]
  await mustRun('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', key])
  await writeFile(configFile, config)
  await rack.provision('--image', image, '--ssh-key', `${key}.pub`, '--config', configFile, ...flags).endsWith(0)

  const options = [
    'BatchMode=yes',
    'IdentitiesOnly=yes',
    'IdentityAgent=none',
    'StrictHostKeyChecking=accept-new',
    `UserKnownHostsFile=${rack.folder.join('known_hosts')}`,
  ].map((option) => `-o${option}`)
  const login = ['-F', 'none', '-i', key, ...options, `${user}@${rack.machine.address}`]
  return async (command: string) => (await rack.namespace.mustRun('ssh', [...login, command])).trim()
}
