import { jest } from '@jest/globals'
import { ServerLog } from '../../../src/ui/server-log.ts'

function logOf(format = 'text') {
  let text = ''
  const log = new ServerLog({ format, level: 'info', write: (more) => (text += more) })
  return { report: log.report, lines: () => (log.flush(), text.split('\n').slice(0, -1)) }
}

const step = { service: 'tftp', type: 'sent', level: 'info', machine: 'n1', address: '192.0.2.10', message: 'sent a' }

afterEach(() => jest.useRealTimers())

test('a file name from the wire cannot forge a line or drive the terminal', () => {
  const { report, lines } = logOf()
  report({ ...step, message: 'sent a\nready\x1b[2J' })
  expect(lines()).toEqual([expect.stringMatching(/Z info {2}tftp {3}n1 192.0.2.10: sent a\\x0aready\\x1b\[2J$/)])
})

test('a message of several lines is one line, without escapes', () => {
  const { report, lines } = logOf()
  report({ ...step, message: 'no disk matches:\n  sda' })
  expect(lines()).toEqual([expect.stringMatching(/: no disk matches: sda$/)])
})

test('JSON lines carry every field, and lower levels are left out', () => {
  const { report, lines } = logOf('json')
  report(step)
  report({ ...step, level: 'debug' })
  expect(lines().map((line) => JSON.parse(line))).toEqual([{ ...step, time: expect.any(String) }])
})

test("a flood of strangers is summed up and does not hide a machine's boot", () => {
  jest.useFakeTimers()
  const { report, lines } = logOf()
  for (let n = 0; n < 1000; n++) report({ ...step, machine: undefined, message: 'stranger' })
  report(step)
  jest.advanceTimersByTime(1000)
  expect(lines().slice(19)).toEqual([
    expect.stringContaining('stranger'),
    expect.stringContaining('n1'),
    expect.stringContaining('left out 980 lines'),
  ])
})
