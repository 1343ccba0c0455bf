#!/bin/bash
# Usage: certificates.sh FOLDER
# Prints each of this node's certificates as its name and its PEM in base64. No key leaves the node.
set -euo pipefail
shopt -s nullglob

show() {
  local pem
  pem=$(sed -n '/^-----BEGIN CERTIFICATE/,/^-----END CERTIFICATE/p')
  if [[ $pem ]]; then echo "$1 $(base64 -w 0 <<<"$pem")"; fi
}

for file in "$1"/{,etcd/}*.crt; do
  name=${file#"$1"/}
  name=${name%.crt}
  show "${name//[\/ ]/-}" <"$file"
done
for file in /etc/kubernetes/{admin,super-admin,controller-manager,scheduler,kubelet}.conf; do
  [[ -e $file ]] || continue
  sed -n 's/^ *client-certificate-data: *//p' "$file" | head -n 1 | tr -d "\"'" | base64 -d | show "${file##*/}"
done
for kind in client server; do
  file=/var/lib/kubelet/pki/kubelet-$kind-current.pem
  if [[ -e $file ]]; then show "kubelet-$kind" <"$file"; fi
done
