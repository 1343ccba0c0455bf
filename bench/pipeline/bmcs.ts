// The rack's BMCs, in a process of their own so that their work does not count as the installers' waiting.
import { startBmc } from '../../test/support/bmc.ts'
import { macOf } from './installer.ts'

export type BmcMessage = { urls: string[] } | { netboots: number }

const tell = (message: BmcMessage): unknown => process.send?.(message)
const urls: string[] = []
for (let index = 0; index < Number(process.argv[2]); index++) {
  let isOn = false
  const forceOff = async (): Promise<void> => void (isOn = false)
  const powerOn = async (target = 'None'): Promise<void> => {
    isOn = true
    if (target === 'Pxe') tell({ netboots: index })
  }
  const host = { isOn: (): boolean => isOn, powerOn, forceOff, pressPowerButton: forceOff }
  const bmc = await startBmc({ host, description: { serial: `SN${index}`, macs: [macOf(index)] } })
  urls.push(bmc.url)
}
tell({ urls })
process.on('disconnect', () => process.exit())
