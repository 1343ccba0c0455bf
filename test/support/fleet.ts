// Servers that exist apart from any record of them: each has a BMC, a NIC and a disk, and netboots when told to.
import { rm, writeFile } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { packBootPartition } from '../../src/images/build/fat.ts'
import { OpenResources } from '../../src/server/resources.ts'
import { openStore } from '../../src/store/open.ts'
import { BMC_LOGIN, startBmc } from './bmc.ts'
import { metalmanIn } from './cli.ts'
import { tempDir } from './files.ts'
import { call, diskLine, fieldsOf, finishEvent, smallDisk } from './scripted-installer.ts'
import { startServePxe } from './serve.ts'
import { until } from './wait.ts'

type Step = 'ticket' | 'plan' | 'written' | 'first-boot'
type Options = { size: number; args?: string[]; stepMs?: () => number }

export async function startFleet({ size, args = [], stepMs = () => 0 }: Options) {
  const resources = new OpenResources()
  const dir = resources.add(
    await tempDir({
      'boot/metadata.yaml': 'dhcpBootImageName: shim.efi\ninstaller: metalman\nfeatures: [media, maintenance]\n',
      'boot/vmlinuz': 'kernel',
      'boot/initrd': 'initrd '.repeat(100_000),
      'boot/efi.img': packBootPartition({ 'bootx64.efi': Buffer.alloc(70_000, 'shim') }),
      'boot/shim.efi': 'loader',
      'disk.raw': smallDisk(),
      'other.raw': smallDisk('other'),
    }),
  )
  const stateDir = dir.join('state')
  const flags = ['--operation-poll-interval', '50ms', '--cache-dir', dir.join('cache'), ...args]
  let store = await openStore({ stateDir })
  resources.add({ [Symbol.asyncDispose]: () => store[Symbol.asyncDispose]() })
  let server = resources.add(await startServePxe({ stateDir, args: flags }))
  const { serveUrl } = server.summary
  const ports = ['http', 'https'].flatMap((name) => [`--${name}-port`, String(server.ports[name])])
  const running = new Set<Promise<unknown>>()

  async function netboot(box: Box, signal: AbortSignal) {
    const reach = async (step: Step) => {
      await sleep(stepMs(), undefined, { signal })
      while (box.stallsAt === step) await sleep(20, undefined, { signal })
    }
    /** As the real installer, it keeps asking while the server is away. */
    const ask = async (url: string, options = {}) => {
      for (;;) {
        const answer = await call(url, { signal, ...options }).catch(() => undefined)
        if (answer && answer.status < 500) return answer
        await sleep(100, undefined, { signal })
      }
    }
    await reach('ticket')
    const leases = (await store.list('Machine')).flatMap(({ spec }) => spec.host.netboot.dhcpLeases)
    const localAddress = leases.find(({ mac }) => mac === box.mac)?.ipv4
    const offered = localAddress && (await ask(`${serveUrl}/install/ticket`, { localAddress }))
    if (!offered || offered.status !== 200) return
    const ticket = fieldsOf(offered.text)
    const access = { ca: atob(ticket.ca), headers: { Authorization: `Bearer ${ticket.token}` } }
    const tell = (path: string, body?: string) => ask(`${ticket.url}/install/${path}`, { ...access, body })
    await reach('plan')
    const found = box.mark ? `install\tdisk=sda\tmark=${box.mark}\n` : ''
    const report = `system\tserial=${box.serial}\nnic\tmac=${box.mac}\n${diskLine('sda', box.serial)}${found}`
    const plan = await tell('plan', report)
    if (plan.status !== 200) return
    const seed = await tell('config/user-data')
    if (seed.status !== 200) return
    const { mark } = fieldsOf(plan.text)
    box.wipes.push({ mark, over: box.mark })
    box.mark = undefined
    await reach('written')
    box.mark = mark
    if ((await tell('report', 'stage=written\n')).status !== 200) return
    await reach('first-boot')
    const body = finishEvent('modules-final', box.failsFirstBoot ? 'FAIL' : 'SUCCESS')
    await ask(seed.text.match(/http:\/\/[^\s"']+first-boot[^\s"']+/)![0], { body })
  }

  async function addBox(id: number) {
    let [isOn, boot] = [false, new AbortController()]
    const box = {
      mac: `52:54:00:00:01:${id.toString(16).padStart(2, '0')}`,
      serial: `SN${id}`,
      /** What the installer has left on its disk. */
      mark: undefined as string | undefined,
      wipes: [] as { mark: string; over?: string }[],
      poweredOnAt: [] as number[],
      stallsAt: undefined as Step | undefined,
      failsFirstBoot: false,
    }
    const forceOff = async () => {
      isOn = false
      boot.abort()
    }
    const powerOn = async (target = 'None') => {
      isOn = true
      boot = new AbortController()
      box.poweredOnAt.push(Date.now())
      if (target === 'Pxe') running.add(netboot(box, boot.signal).catch(() => undefined))
    }
    const host = { isOn: () => isOn, powerOn, forceOff, pressPowerButton: forceOff }
    const bmc = resources.add(await startBmc({ host, description: { serial: box.serial, macs: [box.mac] } }))
    resources.add({ [Symbol.asyncDispose]: forceOff })
    return Object.assign(box, { bmc, powerOn })
  }

  type Box = Omit<Awaited<ReturnType<typeof addBox>>, 'bmc' | 'powerOn'>
  const boxes = await Promise.all(Array.from({ length: size }, (_, index) => addBox(index + 1)))
  const metalman = (line: string) =>
    metalmanIn(stateDir)(line.split(' ').filter(Boolean), { cwd: dir.path, input: BMC_LOGIN.password })
  const rowOf = (name: string, box = boxes[Number(name.slice(1)) - 1], bmc = box.bmc) =>
    [name, box.mac, `127.0.1.${name.slice(1)}/8`, bmc.url].join(',')
  const explained = <T>(what: string, probe: () => T | Promise<T>) =>
    until(() => `${what}; the server said:\n${server.log().slice(-6000)}`, probe, 60_000, 50)
  const targets = async () => (await store.list('MachineOperation')).flatMap(({ status }) => status?.targets ?? [])
  let sheets = 0

  return {
    dir,
    stateDir,
    boxes,
    metalman,
    targets,
    until: explained,
    store: () => store,
    server: () => server,
    /** A row of the sheet. By default `n3` is the third server, with its own BMC. */
    rowOf,
    async import(flags = '', rows = boxes.map((_, index) => rowOf(`n${index + 1}`))) {
      const sheet = `rack-${sheets++}.csv`
      await writeFile(dir.join(sheet), ['name,mac,ip,bmc', ...rows].join('\r\n'))
      const image = flags.includes('--image') ? '' : '--image ./disk.raw'
      const login = `--bmc-username ${BMC_LOGIN.username} --bmc-password-stdin`
      return metalman(`machine import ${sheet} ${image} --netboot-image dir:boot --label rack=a ${login} ${flags}`)
    },
    json: async (line: string) => JSON.parse((await metalman(`${line} --json`)).stdout),
    wipes: () => boxes.map(({ wipes }) => wipes.length),
    resets: () => boxes.map(({ bmc }) => bmc.state.powerLog.length),
    phases: async () => (await store.list('Machine')).map(({ status }) => status?.phase),
    stage: (name: string, stage: string) =>
      explained(`${name} at ${stage}`, async () =>
        (await targets()).some((one) => one.machineRef === name && one.stage === stage && one.phase === 'InProgress'),
      ),
    /** Until every operation has ended or halted, and no machine is armed. */
    idle: () =>
      explained('the work to end', async () => {
        const open = (await store.list('MachineOperation')).filter(
          ({ status }) => !status?.completedAt && !status?.halt,
        )
        const isArmed = (await store.list('Machine')).some(({ status }) => status?.netboot)
        return open.length === 0 && !isArmed && (await targets()).every(({ phase }) => phase !== 'InProgress')
      }),
    /** Kills the server, and starts it again on the same ports. */
    async restart(meanwhile = async (): Promise<unknown> => undefined) {
      await server.stop('SIGKILL')
      await meanwhile()
      server = resources.add(await startServePxe({ stateDir, args: [...flags, ...ports] }))
    },
    async restore(file: string) {
      // A killed server would count as running until its lease ran out.
      await server.stop()
      await this.restart(async () => {
        const { status, stderr } = await metalman(`state restore ${file} --yes`)
        if (status !== 0) throw new Error(stderr)
      })
    },
    /** For `restart`. */
    loseState: async (replace = async (): Promise<unknown> => undefined) => {
      await store[Symbol.asyncDispose]()
      await rm(stateDir, { recursive: true })
      await replace()
      store = await openStore({ stateDir })
    },
    async [Symbol.asyncDispose]() {
      await resources[Symbol.asyncDispose]()
      await Promise.all(running)
    },
  }
}

export type Fleet = Awaited<ReturnType<typeof startFleet>>

/** All of its servers run a system that it has installed. */
export async function installedFleet(options: Options) {
  const fleet = await startFleet(options)
  const { status, stderr } = await fleet.import('--provision --wait')
  if (status === 0) return fleet
  await fleet[Symbol.asyncDispose]()
  throw new Error(stderr)
}

export const ended = (status: number, stderr: RegExp) => ({ status, stderr: expect.stringMatching(stderr) })
