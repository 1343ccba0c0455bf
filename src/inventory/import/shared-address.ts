// One address for several NICs, of which one is up at a time. Here only the members of a bond share an address.

/** A template, so that it follows later changes to the machine's address. */
export function failoverNetwork(nics: number): string {
  const ports = Array.from({ length: nics }, (_, index) => `port${index}`)
  return [
    'ethernets:',
    ...ports.map((port, index) => `  ${port}: { match: { macaddress: '{{ index .MACs ${index} }}' }, optional: true }`),
    'bonds:',
    '  bond0:',
    `    interfaces: [${ports.join(', ')}]`,
    '    parameters: { mode: active-backup }',
    "    addresses: ['{{ .CIDR }}']",
    "    {{ with .Gateway }}routes: [{ to: default, via: '{{ . }}' }]{{ end }}",
    "    {{ with .DNS }}nameservers: { addresses: [{{ range . }}'{{ . }}', {{ end }}] }{{ end }}",
    '',
  ].join('\n')
}
