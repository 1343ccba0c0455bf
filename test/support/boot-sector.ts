export const BOOT_SECTOR_GREETING = 'boot sector ready'

/**
 * A BIOS boot sector for QEMU's q35 that starts in no time. It greets the serial port, reboots when it reads "r" there,
 * and powers off at "o" or the power button.
 */
export function obedientBootSector() {
  const print = [...Buffer.from(`${BOOT_SECTOR_GREETING}\r\n`)].map(
    (byte) => `b0${byte.toString(16).padStart(2, '0')}ee`,
  )
  const code = [
    'fa', // cli, so that the BIOS does not take the keys
    'ba0206 b80001 ef', // enable the power button's event: out 0x602, 0x100
    'baf803', // dx = the serial port
    ...print,
    'ba0006 ed f6c401 751a', // loop: if the power button's event is set, go to off
    'bafd03 ec a801 74ef', // if no key waits, loop
    'baf803 ec', // read the key
    '3c72 7506 baf90c b006 ee', // if "r", reset: out 0xcf9, 6
    '3c6f 75dd', // unless "o", loop
    'ba0406 b80020 ef ebfe', // off: out 0x604, 0x2000
  ]
  const sector = Buffer.alloc(512)
  sector.write(code.join('').replaceAll(' ', ''), 'hex')
  sector.writeUInt16LE(0xaa55, 510)
  return sector
}
