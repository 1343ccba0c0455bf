// The power interface over IPMI 2.0, for BMCs without Redfish.
import { InputError } from '../../common/errors.ts'
import type { Bmc, BmcConnection, BootRequest, Hardware, PowerRequest, SettledPower } from '../bmc.ts'
import { setBootDevice } from './boot.ts'
import { unreadableReply } from './failure.ts'
import { inspectHardware } from './inspect.ts'
import { type IpmiAddress, openIpmitool } from './ipmitool.ts'
import { parsePower } from './replies.ts'

const POWER_VERBS: Record<PowerRequest, string> = { on: 'on', 'force-off': 'off', shutdown: 'soft' }

export function ipmiBmc(address: IpmiAddress, connection: BmcConnection): Bmc {
  const tool = openIpmitool(address, connection)

  async function powerState(): Promise<SettledPower> {
    const output = await tool.run('chassis', 'power', 'status')
    const power = parsePower(output)
    if (power) return power
    throw unreadableReply(connection.label, 'power state', output)
  }

  async function refuseMedia(): Promise<void> {
    throw new InputError('no-media', `${connection.label} is reached by IPMI, which has no virtual media`, {
      hint: "use the BMC's Redfish address, or another --boot-protocol",
    })
  }

  return {
    powerState,
    async requestPower(request: PowerRequest): Promise<void> {
      // Some BMCs refuse the state they are in, and `soft` may press the power button, which starts a stopped machine.
      if ((await powerState()) === (request === 'on' ? 'On' : 'Off')) return
      await tool.run('chassis', 'power', POWER_VERBS[request])
    },
    setBootDevice: (request: BootRequest) => setBootDevice(tool, connection.label, request),
    checkMedia: refuseMedia,
    insertMedia: refuseMedia,
    ejectMedia: async () => {},
    describeConsole: async () => ({ ipmiPort: address.port }),
    async inspect(): Promise<Hardware> {
      const power = await powerState()
      return { ...(await inspectHardware(tool)), power }
    },
    async identify() {
      const { serial, uuid } = await inspectHardware(tool)
      return { serial: serial ?? uuid, macs: [], adapterMacs: [] }
    },
    [Symbol.asyncDispose]: () => tool[Symbol.asyncDispose](),
  }
}
