// Networks as operators write them, for a server with these NICs.
export const MACS = ['0c:42:a1:00:00:01', '0c:42:a1:00:00:02', '0c:42:a1:00:00:03']

const PORTS = `
  ethernets:
    port0: { match: { macaddress: "${MACS[0]}" }, set-name: port0 }
    port1: { match: { macaddress: "${MACS[1]}" }, set-name: port1 }`

export const LAYOUTS = {
  'one static NIC, as an installer wrote it': `
network:
  version: 2
  renderer: networkd
  ethernets:
    eno1:
      dhcp4: no
      addresses: [10.0.0.11/24]
      gateway4: 10.0.0.1
      nameservers: { addresses: [10.0.0.53], search: [dc1.example.com] }`,
  'LACP with tagged VLANs and jumbo frames': `
network:${PORTS}
  bonds:
    bond0:
      interfaces: [port0, port1]
      mtu: 9000
      parameters: { mode: 802.3ad, lacp-rate: fast, transmit-hash-policy: layer3+4, min-links: 1, ad-select: count }
      addresses: [10.0.0.11/24]
  vlans:
    bond0.20:
      { id: 20, link: bond0, mtu: 1500, addresses: [10.20.0.11/24], routes: [{ to: default, via: 10.20.0.1 }] }
    storage:
      id: 30
      link: bond0
      addresses: [10.30.0.11/24]
      routes: [{ to: 10.31.0.0/16, via: 10.30.0.1, metric: 50, mtu: 8900 }]`,
  'active-backup by DHCP': `
network:${PORTS}
  bonds:
    bond0:
      interfaces: [port0, port1]
      parameters: { mode: active-backup, primary: port0, up-delay: 200, down-delay: 200ms }
      dhcp4: true
      dhcp4-overrides: { route-metric: 50, use-dns: false }`,
  'a bridge on a VLAN on a bond': `
network:${PORTS}
  bonds:
    bond0: { interfaces: [port0, port1], parameters: { mode: 802.3ad }, addresses: [10.0.0.11/24] }
  vlans:
    vlan40: { id: 40, link: bond0, link-local: [] }
  bridges:
    br40: { interfaces: [vlan40], parameters: { stp: false, forward-delay: 4 }, addresses: [10.40.0.11/24] }`,
  'dual stack with a link-local gateway': `
network:
  ethernets:
    uplink:
      match: { macaddress: "${MACS[0]}" }
      accept-ra: false
      addresses: [10.0.0.11/24, "2001:DB8:0::11/64"]
      routes: [{ to: default, via: 10.0.0.1 }, { to: default, via: "fe80::1" }]
      nameservers: { addresses: [10.0.0.53, "2001:db8::53"] }`,
  'a hosted server with a /32 and a VLAN on its only NIC': `
network:
  ethernets:
    wan:
      match: { macaddress: "${MACS[0]}" }
      wakeonlan: true
      addresses: [10.0.0.11/32]
      routes: [{ to: 0.0.0.0/0, via: 10.0.0.1, on-link: true }]
  vlans:
    vswitch: { id: 4000, link: wan, mtu: 1400, addresses: [192.168.100.1/24] }`,
  'two uplinks with source routing, and a spare': `
network:${PORTS.replace('port0 }', 'port0, addresses: [10.0.0.11/24], gateway4: 10.0.0.1 }')}
    spare: { match: { driver: "mlx5*" }, optional: true, dhcp6: true }
    second:
      match: { macaddress: "${MACS[2]}" }
      addresses: [10.1.0.11/24]
      routes: [{ to: default, via: 10.1.0.1, table: 101 }, { to: 10.1.0.0/24, scope: link, table: 101 }]
      routing-policy: [{ from: 10.1.0.11, table: 101, priority: 100 }]`,
}
