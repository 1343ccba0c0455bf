import type { Bmc } from '../bmc.ts'
import { setBootDevice } from './boot.ts'
import { chooseSystem, type SystemChoice } from './choose-system.ts'
import { identifySystem, inspectSystem } from './inventory.ts'
import { readPowerState, requestPower } from './power.ts'
import { DEFAULT_TIMEOUTS, type Timeouts, type RedfishSystem } from './refusals.ts'
import type { RedfishService } from './service.ts'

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
    inspect: async () => inspectSystem(service, (await system()).path),
    identify: async (expected) => identifySystem(service, (await system()).path, expected),
    [Symbol.asyncDispose]: () => service[Symbol.asyncDispose](),
  }
}
