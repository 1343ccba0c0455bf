import { quoted } from '../../api/names.ts'
import { InputError } from '../../common/errors.ts'
import { renderPackageTemplate } from '../../go-template/package-templates.ts'
import { capabilitiesFor, type Needs } from './capabilities.ts'

/** systemd has its own escapes, specifiers and variables, and a lone `;` starts another command. */
function unitWord(word: string): string {
  if (/\p{Cc}/u.test(word)) throw new InputError('bad-flag', `${quoted(word)} holds a control character`)
  const plain = word.replace(/[%$]/g, '$&$&')
  return /^[\w@%$+=:,./-]+$/.test(plain) ? plain : `"${plain.replace(/["\\]/g, '\\$&')}"`
}

/** `command` is the whole command line, from the path of Node. */
export function systemdUnit({ user, command, needs }: { user: string; command: string[]; needs: Needs }): string {
  if (!/^[a-z_][\w-]{0,30}$/i.test(user) || user === 'root') {
    throw new InputError('bad-flag', `--user: ${quoted(user)} is not the name of an unprivileged user`, {
      hint: 'make one with "useradd --system metalman"',
    })
  }
  return renderPackageTemplate('deploy/metalman.service.tmpl', {
    User: user,
    Command: command.map(unitWord).join(' '),
    Capabilities: capabilitiesFor(needs)
      .map((name) => `CAP_${name}`)
      .join(' '),
    HasFloatingIp: needs.floatingAddress !== undefined,
  })
}
