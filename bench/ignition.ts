import { tempDir } from '../test/support/files.ts'
import { BIN, cpuAgainstEmptyNode, cpuOfNode } from './cpu.ts'
import { type Finding, median } from './finding.ts'

const HEADER = 'variant: fcos\nversion: 1.5.0\n'

function times<Item>(count: number, make: (index: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index) => make(index))
}

/** About the size of a Kubernetes node's config: a user, six units and ten files in some 250 lines. */
function typicalConfig(): string {
  const block = (lines: string[], indent: number): string => lines.map((line) => ' '.repeat(indent) + line).join('\n')
  const unit = ['[Unit]', 'After=network-online.target', '[Service]', ...times(8, (n) => `ExecStartPre=/bin/step ${n}`)]
  const contents = block([...unit, 'ExecStart=/bin/true', '[Install]', 'WantedBy=multi-user.target'], 8)
  const settings = block(
    times(10, (n) => `net.example.setting_${n} = ${n * 1024}`),
    10,
  )
  return [
    `${HEADER}passwd:\n  users:\n    - name: core\n      ssh_authorized_keys: [ssh-ed25519 AAAA admin]`,
    'systemd:\n  units:',
    ...times(6, (n) => `    - name: u${n}.service\n      enabled: true\n      contents: |\n${contents}`),
    'storage:\n  files:',
    ...times(10, (n) => `    - path: /etc/f${n}\n      mode: 0644\n      contents:\n        inline: |\n${settings}`),
  ].join('\n')
}

function tree(name: string, count: number): Record<string, string> {
  const files = times(count, (n) => [`${name}/d${n % 100}/f${n}.conf`, `setting_${n} = on\n`.repeat(1 + (n % 20))])
  const config = `${HEADER}storage:\n  trees:\n    - {local: ${name}, path: /etc/app}\n`
  return { ...(Object.fromEntries(files) as Record<string, string>), [`${name}.bu`]: config }
}

export async function run(): Promise<Finding[]> {
  await using folder = await tempDir({ 'node.bu': typicalConfig(), ...tree('small', 2000), ...tree('large', 20_000) })
  const render = (file: string): string[] => ['ignition', 'render', folder.join(file), '--files-dir', folder.path]
  const pairs = times(5, () => ({
    small: cpuOfNode([BIN, ...render('small.bu')]),
    large: cpuOfNode([BIN, ...render('large.bu')]),
  }))
  const small = median(pairs.map((pair) => pair.small))
  const large = median(pairs.map((pair) => pair.large))
  return [
    cpuAgainstEmptyNode('render a typical config', render('node.bu'), 7),
    cpuAgainstEmptyNode('render 2,000 files', render('small.bu'), 30, 11),
    {
      work: 'render 20,000 files',
      ours: `${large.toFixed(0)} ms CPU`,
      peer: `2,000 files: ${small.toFixed(0)} ms`,
      result: `${(large / small).toFixed(1)}x`,
      goal: 'at most 10x',
      met: large / small <= 10,
    },
  ]
}
