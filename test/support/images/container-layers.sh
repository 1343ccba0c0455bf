#!/bin/bash
# Usage: container-layers.sh PACKAGES LAYERS
# Makes base.tar and iptables.tar in LAYERS from unpacked Debian packages.
set -euo pipefail
recipes=$(dirname "$0") packages=$1 layers=$2

# The C library too: conda-forge's programs need its loader, although ldd calls them static.
cd "$packages/base"
rm -rf usr/share usr/lib/*/gconv
mkdir -p tmp usr/local/bin
ln -s usr/{bin,lib,lib64} .
for applet in $(usr/bin/busybox --list); do
  if [[ ! -e usr/bin/$applet ]]; then ln -s busybox "usr/bin/$applet"; fi
done
install "$recipes/pause" "$recipes/start-coredns" usr/local/bin
tar --create --file "$layers/base.tar" .

cd "$packages/iptables"
rm -rf usr/share
for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "usr/sbin/$name"; done
tar --create --file "$layers/iptables.tar" .
