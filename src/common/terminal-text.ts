// What a serial console prints, as plain text.
const ESC = '\x1b'
/** Firmware begins a line by placing the cursor. */
const TO_FIRST_COLUMN = new RegExp(`${ESC}\\[\\d+;0*1H`, 'g')
/** Node's own `stripVTControlCharacters` misses some that UEFI sends, such as `ESC[=3h`. */
const SEQUENCE = new RegExp(`${ESC}(?:\\[[0-?]*[ -/]*[@-~]|\\][ -~]{0,512}(?:\x07|${ESC}\\\\)|[ -/]*[0-~])`, 'g')
const UNFINISHED_SEQUENCE = new RegExp(`${ESC}(?:\\[[0-?]{0,32})?$`)

/** Drops whatever would steer a terminal. */
export function plainText(output: string): string {
  return output
    .replace(TO_FIRST_COLUMN, '\n')
    .replace(SEQUENCE, '')
    .replace(/[^\P{Cc}\n\t]/gu, '')
}

/** For output that comes in pieces, which may end within a character or a sequence. */
export function plainTextDecoder(): (piece: Uint8Array) => string {
  const decoder = new TextDecoder()
  let held = ''
  return (piece) => {
    const text = held + decoder.decode(piece, { stream: true })
    held = UNFINISHED_SEQUENCE.exec(text)?.[0] ?? ''
    return plainText(text.slice(0, text.length - held.length))
  }
}
