// An install belongs to hardware, and the store is not the only witness.
import { cp, rm } from 'node:fs/promises'
import { ended, installedFleet, startFleet } from '../support/fleet.ts'

describe('an edit', () => {
  test('does not redirect a repave that is queued to a server that was never shown', async () => {
    await using fleet = await startFleet({ size: 3 })
    const [first, , stranger] = fleet.boxes
    await fleet.import('', [fleet.rowOf('n1'), fleet.rowOf('n2')])
    first.stallsAt = 'plan'
    await fleet.metalman('machine repave -l rack=a --max-unavailable 1 --yes')
    await fleet.stage('n1', 'WaitingRepave')

    expect(await fleet.import('', [fleet.rowOf('n2', stranger)])).toMatchObject({ status: 0 })
    first.stallsAt = undefined
    await fleet.idle()

    expect({ wipes: fleet.wipes(), asked: stranger.bmc.requests }).toEqual({ wipes: [1, 0, 0], asked: [] })
    expect((await fleet.targets())[1]).toMatchObject({ phase: 'Failed', code: 'machine-changed' })
  })

  test('that slips the names of installed servers down a row is refused, but a new NIC is not', async () => {
    await using fleet = await startFleet({ size: 4 })
    const { boxes, rowOf } = fleet
    await fleet.import(
      '--provision --wait',
      ['n1', 'n2', 'n3'].map((name) => rowOf(name)),
    )

    const slipped = [boxes[3], ...boxes.slice(0, 3)].map((box, index) => rowOf(`n${index + 1}`, box))
    expect(await fleet.import('--provision --wait', slipped)).toMatchObject(ended(2, /"n1" is installed[^]*To rename/))
    expect(fleet.wipes()).toEqual([1, 1, 1, 0])

    boxes[0].mac = boxes[0].bmc.state.description.macs[0] = '52:54:00:00:02:01'
    expect(await fleet.import('--provision --wait', [rowOf('n1')])).toMatchObject({ status: 0 })
    expect(fleet.wipes()).toEqual([1, 1, 1, 0])
    expect(await fleet.metalman('machine repave n1 --yes --wait')).toMatchObject({ status: 0 })
  })

  test('can rename a server in the way that the refusal gives', async () => {
    await using fleet = await installedFleet({ size: 1 })
    const renamed = [fleet.rowOf('n7', fleet.boxes[0])]

    await fleet.metalman('machine delete n1 --forget --yes')
    await fleet.import('', renamed)
    await fleet.metalman('machine mark-installed n7')

    expect(await fleet.import('--provision --wait', renamed)).toMatchObject({ status: 0 })
    expect({ resets: fleet.resets(), phases: await fleet.phases() }).toEqual({ resets: [1], phases: ['Provisioned'] })
  })
})

describe('a BMC', () => {
  test("that is a running stranger's gets no reset, and neither explain nor doctor trusts it", async () => {
    await using fleet = await startFleet({ size: 2 })
    const [own, victim] = fleet.boxes
    await victim.powerOn()

    const typo = [fleet.rowOf('n1', own, victim.bmc)]
    expect(await fleet.import('--provision --wait', typo)).toMatchObject(ended(1, /machine vouch n1/))

    expect(fleet.resets()).toEqual([0, 0])
    const { verdict } = await fleet.json('machine explain n1')
    expect(verdict).toMatchObject({ cause: 'wrong-bmc', advice: expect.not.stringContaining('--mac') })
    expect((await fleet.metalman('doctor')).stdout).toContain('machine vouch n1')
  })

  test('that lists only other NICs can be vouched for, and one that lists none passes', async () => {
    await using fleet = await startFleet({ size: 2 })
    const [odd, mute] = fleet.boxes
    odd.bmc.state.description.macs = ['52:54:00:00:09:09']
    mute.bmc.state.description.macs = []
    await Promise.all([odd.powerOn(), mute.powerOn()])
    await fleet.import('--provision --wait')
    expect(fleet.wipes()).toEqual([0, 1])

    expect(await fleet.metalman('machine vouch n1 --yes')).toMatchObject({ status: 0 })

    expect(await fleet.import('--provision --wait')).toMatchObject({ status: 0 })
    expect(fleet.wipes()).toEqual([1, 1])
  })

  test('that has another serial than at the last install is refused', async () => {
    await using fleet = await installedFleet({ size: 1 })
    Object.assign(fleet.boxes[0].bmc.state.description, { serial: 'OTHER', macs: [] })

    expect(await fleet.metalman('machine repave n1 --yes --wait')).toMatchObject(ended(1, /OTHER/))
    expect(fleet.wipes()).toEqual([1])
  })

  test('in two rows is not imported', async () => {
    await using fleet = await startFleet({ size: 2 })
    const [first, second] = fleet.boxes

    const twice = [fleet.rowOf('n1'), fleet.rowOf('n2', second, first.bmc)]

    expect(await fleet.import('', twice)).toMatchObject(ended(2, /is that of machine "n1"/))
    expect(await fleet.phases()).toEqual([])
  })
})

describe('after state is lost', () => {
  test('--provision wipes nothing and halts, and mark-installed or repave settles each machine', async () => {
    await using fleet = await installedFleet({ size: 3 })
    await fleet.restart(fleet.loseState)

    const again = await fleet.import('--provision --wait --max-unavailable 1')

    expect(again).toMatchObject(ended(1, /halted[^]*mark-installed n1.*repave n1[^]*not begun: n2, n3/))
    await fleet.idle()
    expect({ wipes: fleet.wipes(), resets: fleet.resets().slice(1) }).toEqual({ wipes: [1, 1, 1], resets: [1, 1] })
    expect((await fleet.json('machine explain n1')).verdict.cause).toBe('already-installed')
    expect((await fleet.json('machine explain n2')).verdict.cause).toBe('halted')
    const resets = fleet.resets()
    expect(await fleet.import('--provision')).toMatchObject(ended(1, /"n1" turned out to be installed/))

    await fleet.metalman('machine mark-installed n1 n2')
    expect(await fleet.metalman('machine repave n3 --yes --wait')).toMatchObject({ status: 0 })
    expect(await fleet.import('--provision --wait')).toMatchObject({ status: 0 })
    expect({ wipes: fleet.wipes(), resets: fleet.resets().slice(0, 2), phases: await fleet.phases() }).toEqual({
      wipes: [1, 1, 2],
      resets: resets.slice(0, 2),
      phases: Array(3).fill('Provisioned'),
    })
  })

  test('a server without a mark is spared too, once its run has found one that is installed', async () => {
    await using fleet = await installedFleet({ size: 2 })
    Object.assign(fleet.boxes[1], { mark: undefined, stallsAt: 'plan' })
    fleet.boxes[0].stallsAt = 'plan'
    await fleet.restart(fleet.loseState)
    await fleet.import('--provision')
    await fleet.stage('n2', 'WaitingRepave')
    fleet.boxes[0].stallsAt = undefined
    await fleet.until('the halt', async () =>
      (await fleet.store().list('MachineOperation')).some((one) => one.status?.halt),
    )

    fleet.boxes[1].stallsAt = undefined
    await fleet.idle()

    expect(fleet.wipes()).toEqual([1, 1])
  })

  test('a backup from mid-install leads to no wipe and no reset', async () => {
    await using fleet = await startFleet({ size: 2 })
    for (const box of fleet.boxes) box.stallsAt = 'written'
    await fleet.import('--provision')
    await fleet.until('the writes', () => fleet.wipes().every(Boolean))
    expect(await fleet.metalman('state backup mid.json.gz')).toMatchObject({ status: 0 })
    for (const box of fleet.boxes) box.stallsAt = undefined
    await fleet.idle()

    await fleet.restore('mid.json.gz')

    expect(await fleet.import('--provision --wait')).toMatchObject(ended(1, /restored.*mark-installed n1/))
    expect({ wipes: fleet.wipes(), resets: fleet.resets() }).toEqual({ wipes: [1, 1], resets: [1, 1] })
    await fleet.idle()
    await fleet.metalman('machine mark-installed -l rack=a')
    expect(await fleet.phases()).toEqual(['Provisioned', 'Provisioned'])
  })

  test('an old copy of the state folder does not carry out its repave a second time', async () => {
    await using fleet = await installedFleet({ size: 1 })
    const copy = fleet.dir.join('copy')
    await fleet.restart(async () => {
      await fleet.metalman('machine repave n1 --yes')
      await cp(fleet.stateDir, copy, { recursive: true })
    })
    await fleet.idle()

    await fleet.restart(() =>
      fleet.loseState(async () => {
        await cp(copy, fleet.stateDir, { recursive: true })
        await rm(copy, { recursive: true })
      }),
    )
    await fleet.idle()

    expect(fleet.wipes()).toEqual([2])
    expect((await fleet.targets()).map(({ code }) => code)).toContain('already-installed')
  })
})

test('a lock refuses every wipe, power action and deletion, also one that was queued before it', async () => {
  await using fleet = await installedFleet({ size: 1 })
  await fleet.restart(async () => {
    await fleet.metalman('machine repave n1 --yes')
    await fleet.metalman('operation create reboot n1')
    await fleet.metalman('machine lock n1 --reason primary')
  })
  await fleet.idle()
  await fleet.import()

  const commands = ['repave n1 --yes', 'power n1 off --yes', 'power n1 cycle --yes', 'delete n1 --yes']
  for (const line of [...commands.map((words) => `machine ${words}`), 'operation create power-off n1']) {
    expect({ line, ...(await fleet.metalman(line)) }).toMatchObject({ line, ...ended(1, /is locked.*primary/) })
  }
  expect({ resets: fleet.resets(), phases: await fleet.phases() }).toEqual({ resets: [1], phases: ['Provisioned'] })

  await fleet.metalman('machine unlock n1')
  expect(await fleet.metalman('machine repave n1 --yes --wait')).toMatchObject({ status: 0 })
})

test('--refuse-powered-on spares a server that is on from a first install, but not from a later one', async () => {
  await using fleet = await startFleet({ size: 2, args: ['--refuse-powered-on'] })
  await fleet.boxes[0].powerOn()

  expect(await fleet.import('--provision --wait')).toMatchObject(ended(1, /n1.*is on/))

  expect(await fleet.metalman('machine repave n2 --yes --wait')).toMatchObject({ status: 0 })
  expect({ wipes: fleet.wipes(), resets: fleet.resets()[0] }).toEqual({ wipes: [0, 2], resets: 0 })
})
