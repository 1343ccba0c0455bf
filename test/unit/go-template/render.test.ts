import { execFileSync } from 'node:child_process'
import { jest } from '@jest/globals'
import { parse } from 'yaml'
import { describeError } from '../../../src/common/errors.ts'
import { renderBootTemplate } from '../../../src/netboot/template-data.ts'
import { machine } from '../../support/machines.ts'

const lease = {
  mac: '52:54:00:00:00:01',
  ipv4: '10.0.0.5',
  subnetMask: '255.255.252.0',
  dns: ['10.0.0.2', 'ns', '::1'],
}
const AWKWARD = 'it\'s "é" $(id) `id` \\ #: \n\u2028\x85 {{.}}'

function render(source: string, overrides = {}) {
  return renderBootTemplate({
    name: 'grub.cfg.tmpl',
    source: Buffer.from(source),
    machine: machine('n1', lease, { targetDisk: '/dev/sda' }, { labels: { rack: 'r1' }, annotations: { a: AWKWARD } }),
    lease: undefined,
    serveUrl: 'http://10.0.0.1:8880',
    installRequested: false,
    ...overrides,
  }).toString()
}

function failure(source: string, overrides = {}) {
  try {
    render(source, overrides)
  } catch (error) {
    expect(error).toMatchObject({ code: 'template-error' })
    return describeError(error)
  }
  throw new Error('the template rendered')
}

describe('data', () => {
  test("the operator's install script is asked for only by a template that reads it", () => {
    const installScript = jest.fn(() => 'echo agent')
    expect([render('{{.Machine.Name}}', { installScript }), installScript.mock.calls]).toEqual(['n1', []])
    expect(render('{{.InstallScript}}', { installScript })).toBe('echo agent')
  })

  test('the machine is there under its Go names', () => {
    const source = '{{.Machine.Name}}|{{.Machine.Namespace}}|{{.Machine.Labels.rack}}|{{.ServeURL}}|{{.ApiserverURL}}'
    expect(render(source, { apiserverUrl: 'https://api' })).toBe('n1||r1|http://10.0.0.1:8880|https://api')
  })

  test.each(['Netboot', 'Host.Netboot', 'PXE'])('.Spec.%s holds the netboot settings', (path) => {
    const fields = '{{.TargetDisk}} {{.Architecture}} {{.BootProtocol}} {{(index .DHCPLeases 0).IPv4}} [{{.Image}}]'
    expect(render(`{{with .Machine.Spec.${path}}}${fields}{{end}}`)).toBe('/dev/sda amd64 PXE 10.0.0.5 []')
  })

  test.each([true, false])('every generation of image learns that an install is requested: %s', (installRequested) => {
    const source = `{{.InstallRequested}} {{gt .SpecRepaveCounter .StatusRepaveCounter}}
      {{gt .Machine.Spec.Operations.RepaveCounter .Machine.Status.Operations.RepaveCounter}}`
    expect(render(source, { installRequested }).split(/\s+/)).toEqual(Array(3).fill(String(installRequested)))
  })

  test('the boot lease is that of the caller, or else the first', () => {
    const source = '{{.BootLease.MAC}} [{{.BootLease.IPv4}}]'
    expect(render(source, { lease: { mac: '52:54:00:00:00:02' } })).toBe('52:54:00:00:00:02 []')
    expect(render(source)).toBe('52:54:00:00:00:01 [10.0.0.5]')
  })

  test('unset sections are nil, and set ones can be read', () => {
    expect(render('{{with .Machine.Spec}}{{.Kubernetes}}{{.PXE.Redfish}}{{.Agent}}{{end}}')).toBe('<nil><nil><nil>')
    const node = machine('n1', lease)
    node.spec.kubernetes = { version: 'v1.34.0', nodeLabels: { b: '2', a: '1' }, nodeRef: { name: 'w1' } }
    const source = '{{.KubernetesVersion}} {{with .Machine.Spec.Kubernetes}}{{.NodeLabels}} {{.NodeRef.Name}}{{end}}'
    expect(render(source, { machine: node })).toBe('v1.34.0 map[a:1 b:2] w1')
  })

  test('what we have nothing for is empty', () => {
    const names = 'ClusterDNS InstallScript InstallEnv VirtualMedia ArtifactRoot MediaCallbackURL DHCPHoldLease'
    expect(render(`{{or ${names.replace(/\w+/g, '.$&')} "empty"}}`)).toBe('empty')
  })

  test('the agent configuration is JSON that fits a YAML block indented by four', () => {
    const node = machine('n1', lease)
    node.spec.kubernetes = { nodeLabels: { a: AWKWARD } }
    const output = render('- content: |\n    {{ .AgentConfigJSON }}\n', { machine: node })
    expect(output).not.toMatch(/[\x85\u2028]/)
    expect(JSON.parse(parse(output)[0].content)).toMatchObject({
      MachineName: 'n1',
      Kubelet: { Labels: { a: AWKWARD } },
      Attest: { URL: 'http://10.0.0.1:8880' },
    })
  })

  test('printing everything shows no password, status message or unlisted field', () => {
    const redfish = { url: 'https://root:hunter2@bmc', username: 'root', passwordRef: { name: 'bmc', key: 'k' } }
    const node = machine('n1', lease, { redfish, token: 'hunter2' })
    node.status = { message: 'hunter2' }
    const everything = render('{{printf "%+v" .}}', { machine: node })
    expect(everything).toContain('URL:https://bmc ')
    expect(everything).not.toContain('hunter2')
  })

  test('a cached template is rendered afresh for each machine, and an edited one is read again', () => {
    expect(render('{{.Machine.Name}}')).toBe('n1')
    expect(render('{{.Machine.Name}}', { machine: machine('n2', lease) })).toBe('n2')
    for (let edit = 0; edit < 300; edit++) expect(render(`{{${edit}}}`)).toBe(String(edit))
  })
})

describe('added functions', () => {
  test.each([
    ['{{indent 2 "a\\n\\nb"}}', '  a\n  \n  b'],
    ['{{indent 4 ""}}', ''],
    ['{{join (ipAddresses .BootLease.DNS) ","}}', '10.0.0.2,::1'],
    ['{{subnetPrefix .BootLease.SubnetMask}} {{subnetPrefix "0.0.0.0"}}', '22 0'],
  ])('%s gives %j', (source, output) => {
    expect(render(source)).toBe(output)
  })

  test.each(['255.0.255.0', '24', '255.255.255.256', ''])('subnetPrefix refuses %j', (mask) => {
    expect(failure(`{{subnetPrefix "${mask}"}}`)).toContain(`"${mask}" is not a subnet mask`)
  })

  test('yamlQuote keeps text as text for a YAML parser', () => {
    expect(parse(render('a: {{yamlQuote .Machine.Annotations.a}}'))).toEqual({ a: AWKWARD })
  })

  test('shellQuote keeps text as one word for a shell', () => {
    const script = render('printf "[%s]" {{shellQuote .Machine.Annotations.a}} {{shellQuote ""}}')
    expect(execFileSync('sh', ['-c', script], { encoding: 'utf8' })).toBe(`[${AWKWARD}][]`)
  })
})

describe('errors', () => {
  test.each([
    ['a\r\né {{ .BootLease.Mac }}', '2:16: *v1alpha3.DHCPLease has no field "Mac"; did you mean MAC?'],
    ['{{ yamlquote 1 }}', '1:4: unknown function "yamlquote"; did you mean yamlQuote?'],
    ['\n{{ if 1 }}\n\n', '2:4: this if has no {{ end }}'],
    ['\n\n  {{ .ServeURL', '3:3: this {{ is never closed'],
    ['{{ .Machine.Labels.a-b }}', '1:21: unexpected "-" in an action; read such a key with index'],
    ['{{ .Machine.Spec.Kubernetes.Version }}', '1:28: cannot read "Version" of a nil *v1alpha3.KubernetesSpec; guard'],
    ['{{ 1 | indent 2 }}', '1:8: indent needs string here, not int'],
    ['{{ indent -1 "a" }}', '1:4: cannot indent by -1 spaces'],
    ['{{ shellQuote "\\x00" }}', '1:4: a shell word cannot hold a NUL byte'],
    ['{{define "t"}}\n{{ index . 5 }}{{end}}{{template "t" "a"}}', '2:4: index 5 is out of range for length 1'],
  ])('%j names file, line, column and cause', (source, message) => {
    expect(failure(source)).toContain(`grub.cfg.tmpl:${message}`)
  })
})

describe('limits', () => {
  test.each([
    ['a huge file', 'x'.repeat(2 ** 20 + 1), 'limit of 1048576'],
    ['deep brackets', `{{${'('.repeat(50_000)}}}`, 'limit of 100 levels'],
    ['deep blocks', '{{if 1}}'.repeat(50_000), 'limit of 100 levels'],
    ['endless recursion', '{{block "t" .}}{{range 1}}{{template "t"}}{{end}}{{end}}', 'limit of 500 levels'],
    ['an endless loop', '{{range 9223372036854775807}}{{end}}', 'limit of 1000000 steps'],
    ['a flood of variables', '{{$a := 1}}'.repeat(1000), 'limit of 1000'],
    ['endless output', `{{range 100000}}${'x'.repeat(1000)}{{end}}`, 'limit of 4 MiB'],
    ['a doubling string', '{{$s := "x"}}{{range 64}}{{$s = print $s $s}}{{end}}', 'limit of'],
    ['work on long strings', '{{$s := printf "%999999d" 1}}{{range 9999}}{{$t := js $s}}{{end}}', '1000000 steps'],
    ['a vast indent', '{{indent 99999999999 "x"}}', 'limit of 4 MiB'],
    ['vast padding', '{{printf "%9999999v" .}}', 'limit of 4 MiB'],
  ])('%s is stopped', (_name, source, message) => {
    expect(failure(source)).toContain(message)
  })

  test('a template that uses too much processor time is stopped', () => {
    let user = 0
    const clock = jest.spyOn(process, 'cpuUsage').mockImplementation(() => ({ user: (user += 1e6), system: 0 }))
    try {
      expect(failure('{{range 100000}}{{end}}')).toContain('limit of 2 seconds')
    } finally {
      clock.mockRestore()
    }
  })

  test('a chain of else if may name thousands of machines', () => {
    const chain = Array.from({ length: 5000 }, (_, index) => `{{else if eq .Machine.Name "n${5000 - index}"}}${index}`)
    expect(render(`{{if false}}${chain.join('')}{{end}}`)).toBe('4999')
  })
})
