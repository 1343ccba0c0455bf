import { writeFile } from 'node:fs/promises'
import { mustRun } from './process.ts'
import type { Rack } from './rack.ts'

/** Gives the public key's file. */
export async function newSshKey(rack: Rack) {
  await mustRun('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', rack.folder.join('key')])
  return rack.folder.join('key.pub')
}

/** Installs the image with a new key and that config, and gives a way to run commands on the machine over SSH. */
export async function installWithSsh(rack: Rack, image: string, user: string, config: string, ...flags: string[]) {
  const configFile = rack.folder.join('config.yaml')
  await writeFile(configFile, config)
  await rack
    .provision('--image', image, '--ssh-key', await newSshKey(rack), '--config', configFile, ...flags)
    .endsWith(0)
  return sshTo(rack, user)
}

export function sshTo(rack: Rack, user: string) {
  const options = [
    'BatchMode=yes',
    'IdentitiesOnly=yes',
    'IdentityAgent=none',
    'StrictHostKeyChecking=accept-new',
    `UserKnownHostsFile=${rack.folder.join('known_hosts')}`,
  ].map((option) => `-o${option}`)
  const login = ['-F', 'none', '-i', rack.folder.join('key'), ...options, `${user}@${rack.machine.address}`]
  return async (command: string) => (await rack.namespace.mustRun('ssh', [...login, command])).trim()
}
