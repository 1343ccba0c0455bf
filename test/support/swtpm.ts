import { createDecipheriv } from 'node:crypto'
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { existsSync } from 'node:fs'
import { tempDir } from './files.ts'
import { mustRun, start } from './process.ts'
import { until } from './wait.ts'

const CREDENTIAL_HEADER = Buffer.from('badcc0de00000001', 'hex')

/** A new TPM, driven by tpm2-tools, with an endorsement key of that kind: `rsa`, `ecc` or `ecc384`. */
export async function startTpm(kind = 'rsa') {
  const dir = await tempDir()
  await mkdir(dir.join('state'))
  const sockets = ['--server', 'type=unixio,path=tpm', '--ctrl', 'type=unixio,path=tpm.ctrl']
  const words = ['socket', '--tpm2', '--tpmstate', 'dir=state', ...sockets, '--flags', 'not-need-init,startup-clear']
  const swtpm = start('swtpm', words, { cwd: dir.path })
  await until('swtpm', () => existsSync(dir.join('tpm')) && existsSync(dir.join('tpm.ctrl')))
  const options = { cwd: dir.path, env: { ...process.env, TPM2TOOLS_TCTI: `swtpm:path=${dir.join('tpm')}` } }
  // With no resource manager, every command leaves its objects loaded.
  const tpm = (line: string) =>
    mustRun('tpm2', line.split(' '), options).finally(() => mustRun('tpm2', ['flushcontext', '-t'], options))
  await tpm(`createek -G ${kind} -c ek.ctx -u ek.pub`)
  await tpm('readpublic -c ek.ctx -f pem -o ek.pem')
  await tpm('createprimary -C o -G ecc -c root.ctx')
  await tpm('readpublic -c root.ctx -o root.pub')

  async function activate({ credentialBlob, encryptedSecret }) {
    const parts = [credentialBlob, encryptedSecret].map((text) => Buffer.from(text, 'base64'))
    await writeFile(dir.join('credential'), Buffer.concat([CREDENTIAL_HEADER, ...parts]))
    const command = 'activatecredential -c root.ctx -C ek.ctx -i credential -o secret'
    // The keys of the high range need no policy.
    if (kind === 'ecc384') await tpm(command)
    else {
      await tpm('startauthsession --policy-session -S session.ctx')
      await tpm('policysecret -S session.ctx -c e')
      await tpm(`${command} -P session:session.ctx`).finally(() => tpm('flushcontext session.ctx'))
    }
    return readFile(dir.join('secret'))
  }

  return {
    file: dir.join,
    keys: {
      ekPub: await readFile(dir.join('ek.pub'), 'base64'),
      srkPub: await readFile(dir.join('root.pub'), 'base64'),
    },
    /** The token in an answer of /attest. */
    async open(answer) {
      const sealed = Buffer.from(answer.encryptedToken, 'base64')
      const cipher = createDecipheriv('aes-256-gcm', await activate(answer), Buffer.from(answer.gcmNonce, 'base64'))
      return String(cipher.setAuthTag(sealed.subarray(-16)).update(sealed.subarray(0, -16))) + String(cipher.final())
    },
    async [Symbol.asyncDispose]() {
      await swtpm.stop()
      await dir[Symbol.asyncDispose]()
    },
  }
}
