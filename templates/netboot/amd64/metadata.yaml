installer: metalman
features: [media, maintenance]
loaders:
  bios: undionly.kpxe
  uefi-amd64: shimx64.efi
httpBootPath: shimx64.efi
ipxeScript: boot.ipxe
