import { PayloadCache } from '../../../../src/first-boot/payloads/cache.ts'

function setUp(limits = {}) {
  const clock = { now: 0 }
  const built = []
  const cache = new PayloadCache({ limits, now: () => clock.now })
  const get = (key, version = 'v1') =>
    cache
      .get(key, {
        version,
        async build() {
          built.push(key)
          if (version === 'broken') throw new Error('broken')
          return Buffer.from(version)
        },
      })
      .then(String)
  return { clock, built, cache, get }
}

test('requests at the same time share one build', async () => {
  const { built, get } = setUp()
  expect(await Promise.all([get('a'), get('a'), get('a')])).toEqual(['v1', 'v1', 'v1'])
  expect(built).toEqual(['a'])
})

test('use renews an entry, and an idle one expires', async () => {
  const { clock, built, cache, get } = setUp({ idleMs: 100 })
  for (clock.now of [0, 90, 180, 270]) await get('a')
  expect(built).toEqual(['a'])
  clock.now = 370
  cache.sweep()
  expect(cache.size()).toEqual({ entries: 0, bytes: 0 })
})

test('a new version replaces the old one, even one whose build ends later', async () => {
  const { built, cache, get } = setUp()
  let finish
  const slow = cache.get('a', { version: 'v1', build: () => new Promise((resolve) => (finish = resolve)) })
  await get('a', 'v2')
  finish(Buffer.from('old and long'))
  await slow
  expect([await get('a', 'v2'), built, cache.size()]).toEqual(['v2', ['a'], { entries: 1, bytes: 2 }])
})

test('what is deleted during its build is not kept', async () => {
  const { cache, get } = setUp()
  const building = get('a')
  cache.delete('a')
  await building
  expect(cache.size().entries).toBe(0)
})

test.each([{ entries: 2 }, { bytes: 4 }])('at the limit %j the least recently used goes', async (limits) => {
  const { built, cache, get } = setUp(limits)
  for (const key of 'abacab') await get(key)
  expect([built.join(''), cache.size()]).toEqual(['abcb', { entries: 2, bytes: 4 }])
})

test('a payload larger than the cache is served and not kept', async () => {
  const { cache, get } = setUp({ bytes: 1 })
  expect([await get('a'), cache.size().bytes]).toEqual(['v1', 0])
})

test('a failure is remembered briefly, however often it is asked for', async () => {
  const { clock, built, get } = setUp({ failureMs: 100 })
  for (clock.now of [0, 60, 120]) await expect(get('a', 'broken')).rejects.toThrow('broken')
  expect(built).toEqual(['a', 'a'])
})
