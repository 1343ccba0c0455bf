// A RAID controller's volumes. They exist only as records.
import { randomBytes } from 'node:crypto'
import { type Body, document, DONE, type Endpoints, link, Refusal, type Reply, SYSTEM } from './messages.ts'
import type { EmulatorState } from './state.ts'

const VOLUMES = `${SYSTEM}/Storage/1/Volumes`
const JOB = `${VOLUMES}/Job`

export function raidFields({ behaviours }: EmulatorState): Body {
  return behaviours.has('raid')
    ? {
        Volumes: link(VOLUMES),
        StorageControllers: [{ MemberId: '0', Name: 'RAID', SupportedRAIDTypes: ['RAID0', 'RAID1'] }],
      }
    : {}
}

function carryOut(state: EmulatorState, work: () => unknown): Reply {
  if (!state.behaviours.has('raid-on-reset')) return (work(), DONE)
  state.atNextBoot.push(work)
  return { status: 202, headers: { Location: JOB } }
}

function create(state: EmulatorState, { Name, RAIDType, Links, ...rest }: Body = {}): Reply {
  if (state.behaviours.has('raid-on-reset') && rest['@Redfish.OperationApplyTime'] !== 'OnReset') {
    throw new Refusal(400, 'STOR081', 'This controller makes volumes only at a reset.')
  }
  const drivesIn = (links: unknown): string[] => JSON.stringify(links).match(/Drives\/\d+/g) ?? []
  const used = [...state.volumes.values()].flatMap((volume) => drivesIn(volume.Links))
  if (drivesIn(Links).some((drive) => used.includes(drive)))
    throw new Refusal(400, 'ResourceInUse', 'A drive is in use.')
  const id = randomBytes(8).toString('hex')
  const Identifiers = [{ DurableNameFormat: 'NAA', DurableName: `6d09466012345600${id}` }]
  return carryOut(state, () => state.volumes.set(`${VOLUMES}/${id}`, { Name, RAIDType, Links, Identifiers }))
}

export function volumeEndpoints(state: EmulatorState): Endpoints {
  const SupportedValues = [state.behaviours.has('raid-on-reset') ? 'OnReset' : 'Immediate']
  const paths = [...state.volumes.keys()]
  const listing = { Members: paths.map(link), '@Redfish.OperationApplyTimeSupport': { SupportedValues } }
  const endpoints: Endpoints = {
    [VOLUMES]: { ...document('VolumeCollection', () => listing), POST: ({ body }) => create(state, body) },
    [JOB]: {
      GET: () => ({
        status: 202,
        body: { Id: 'Job', Name: 'RAID', TaskState: 'Pending', Oem: { Dell: { JobState: 'Scheduled' } } },
      }),
    },
  }
  for (const [path, volume] of state.volumes) {
    endpoints[path] = {
      ...document('Volume.v1_4_0', () => volume),
      DELETE: () => carryOut(state, () => state.volumes.delete(path)),
    }
  }
  return endpoints
}
