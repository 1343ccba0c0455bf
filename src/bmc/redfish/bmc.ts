import { IPMI_PORT } from '../../api/bmc-address.ts'
import type { Bmc, ConsoleWays } from '../bmc.ts'
import { objectAt, textAt } from './body.ts'
import { setBootDevice } from './boot.ts'
import { chooseSystem, type SystemChoice } from './choose-system.ts'
import { identifySystem, inspectSystem } from './inventory.ts'
import { checkMedia, ejectMedia, insertMedia } from './media.ts'
import { readPowerState, requestPower } from './power.ts'
import { DEFAULT_TIMEOUTS, type Timeouts, type RedfishSystem } from './refusals.ts'
import type { RedfishBody, RedfishService } from './service.ts'

function consoleWaysIn(system: RedfishBody): ConsoleWays {
  const portOf = (protocol: string, usual: number): number | undefined => {
    const { ServiceEnabled: isOn, Port: port } = objectAt(system, 'SerialConsole', protocol) ?? {}
    return isOn === true ? (typeof port === 'number' ? port : usual) : undefined
  }
  const [port, command] = [portOf('SSH', 22), textAt(system, 'SerialConsole', 'SSH', 'ConsoleEntryCommand')]
  return { ssh: port === undefined ? undefined : { port, command }, ipmiPort: portOf('IPMI', IPMI_PORT) }
}

/** Takes over the service, and disposes of it. */
export function redfishBmc(service: RedfishService, choice: SystemChoice, timeouts: Timeouts = DEFAULT_TIMEOUTS): Bmc {
  let path: string | undefined
  const system = async (): Promise<RedfishSystem> => {
    path ??= await chooseSystem(service, choice)
    return { service, path, timeouts }
  }
  return {
    powerState: async () => readPowerState(await system()),
    requestPower: async (request) => requestPower(await system(), request),
    setBootDevice: async (request) => setBootDevice(await system(), request),
    redfish: system,
    checkMedia: async () => checkMedia(await system()),
    insertMedia: async (urls) => insertMedia(await system(), urls),
    ejectMedia: async () => ejectMedia(await system()),
    describeConsole: async () => consoleWaysIn(await service.get((await system()).path)),
    inspect: async () => inspectSystem(service, (await system()).path),
    identify: async (expected) => identifySystem(service, (await system()).path, expected),
    [Symbol.asyncDispose]: () => service[Symbol.asyncDispose](),
  }
}
