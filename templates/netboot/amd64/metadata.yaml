installer: metalman
loaders:
  bios: undionly.kpxe
  uefi-amd64: shimx64.efi
httpBootPath: shimx64.efi
ipxeScript: boot.ipxe
