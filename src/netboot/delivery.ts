// How a machine is made to boot what we serve.
import type { BootProtocol } from '../api/install-status.ts'
import { bootNicsOf } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import type { Bmc, BootOverride } from '../bmc/bmc.ts'

export interface BootDelivery {
  /** Touches neither the machine nor its BMC. Gives the URL that the firmware is to boot, if it takes one. */
  prepare(machine: Machine): Promise<string | undefined>
  /** For one boot only: whatever happens to this server, the next one is from the disk. */
  arm(bmc: Bmc, machine: Machine, url: string | undefined): Promise<BootOverride>
  /** Safe to repeat, and where nothing was armed. */
  disarm(bmc: Bmc): Promise<BootOverride>
}

export type BootDeliveries = Record<BootProtocol, BootDelivery>

export function bootDeliveries(httpBootUrl: BootDelivery['prepare']): BootDeliveries {
  const disarm = (bmc: Bmc): Promise<BootOverride> => bmc.setBootDevice({ device: 'none', persistent: false })
  return {
    PXE: {
      prepare: async () => undefined,
      arm: (bmc) => bmc.setBootDevice({ device: 'pxe', persistent: false }),
      disarm,
    },
    HTTP: {
      prepare: httpBootUrl,
      arm: (bmc, machine, httpUri) =>
        bmc.setBootDevice({ device: 'http', persistent: false, httpUri, nic: bootNicsOf(machine)[0] }),
      disarm,
    },
  }
}
