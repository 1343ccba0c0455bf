import { createNetwork } from '../support/netns.ts'

const MODULE = new URL('../../src/net/interfaces.ts', import.meta.url).href

test("the kernel's tables give addresses without carrier, MTUs, routes and neighbours", async () => {
  await using network = await createNetwork('10.77.0.1/24')
  const ip = (command: string) => network.ip(...command.split(' '))
  await ip('link add idle0 mtu 1420 type veth peer name idle1')
  await network.bringUp({ name: 'idle0', address: '10.88.0.1/23' })
  await ip('route add 10.99.0.0/16 via 10.88.0.2')
  await ip('route add blackhole 10.98.0.0/16')
  await ip('neighbour add 10.77.0.10 lladdr 52:54:00:00:00:01 dev br0')

  const program = `
    import { localAddresses, localAddressFor, neighbourMac } from '${MODULE}'
    console.log(JSON.stringify({
      idle: localAddresses().filter(({ interfaceName }) => interfaceName === 'idle0'),
      sources: ['10.77.0.10', '10.99.1.1', '10.98.1.1', '172.16.0.1'].map(localAddressFor),
      neighbours: ['10.77.0.10', '10.77.0.11'].map(neighbourMac),
    }))`
  const output = await network.mustRun(process.execPath, ['--import', 'tsx', '--input-type=module'], { input: program })
  expect(JSON.parse(output)).toEqual({
    idle: [{ interfaceName: 'idle0', address: '10.88.0.1', netmask: '255.255.254.0', mtu: 1420 }],
    sources: ['10.77.0.1', '10.88.0.1', null, null],
    neighbours: ['52:54:00:00:00:01', null],
  })
})
