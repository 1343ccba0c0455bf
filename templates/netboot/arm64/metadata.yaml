installer: metalman
features: [media, maintenance]
loaders:
  uefi-arm64: shimaa64.efi
httpBootPath: shimaa64.efi
ipxeScript: boot.ipxe
