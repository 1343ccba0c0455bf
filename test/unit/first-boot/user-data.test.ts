import { readUserData, uselessKeys } from '../../../src/first-boot/user-data.ts'
import { filesFor, machineWith } from '../../support/first-boot.ts'
import { DROPPED_BY_PYYAML, READ_BY_PYYAML } from '../../support/user-data-cases.ts'

const read = (body: string) => readUserData({ name: 'u.yaml', text: `#cloud-config\n${body}` })

test.each(DROPPED_BY_PYYAML)('%j is refused with its place, since cloud-init would drop it', (body) => {
  expect(() => read(body)).toThrow(/^u.yaml:\d:\d+: /)
})

test.each(READ_BY_PYYAML)('%j is taken', (body) => {
  expect(read(body)).toHaveLength(1)
})

test('a refusal does not show the password', () => {
  expect(() => read('password: !Example1\n')).toThrow(
    expect.objectContaining({ message: expect.not.stringContaining('Example1') }),
  )
})

test('keys that do nothing in user-data get a warning', () => {
  expect(read('network: {version: 2}\nautoinstall: {version: 1}\nhostname: a\n').flatMap(uselessKeys)).toEqual([
    expect.stringContaining('--network-config'),
    expect.stringContaining('"autoinstall" does nothing'),
  ])
})

test('users as a list in one config and as a mapping in another are refused', async () => {
  const configs = ['#cloud-config\nusers: [{name: a}]\n', '#cloud-config\nusers: {b: {}}\n']
  await expect(filesFor(machineWith(configs), 'cloud-init')).rejects.toThrow('has users as a mapping')
})
