# shellcheck shell=bash source-path=SCRIPTDIR
# Has kubeadm renew this control plane's certificates, and restarts the components, which read most of them only once.
# shellcheck source=components.sh
source ./components.sh
GRACE_SECONDS=30

# The kubelet starts it again. Unlike moving its manifest away, this leaves nothing to put right after a power cut.
restart() {
  local old deadline
  old=$(process_of "$1")
  echo "restarting $1"
  if [[ $old ]]; then
    kill "$old" || true
    deadline=$(($(now) + GRACE_SECONDS))
    while [[ -e /proc/$old ]] && (($(now) < deadline)); do sleep 0.5; done
    kill -KILL "$old" 2>/dev/null || true
  fi
  deadline=$(($(now) + WAIT_SECONDS))
  until [[ ! -e /proc/${old:-none} && $(process_of "$1") ]] && is_healthy "$1"; do
    (($(now) < deadline)) || give_up "$1 did not come back within ${WAIT_SECONDS}s; the old files are in $backup"
    sleep 1
  done
}

command -v kubeadm >/dev/null || give_up 'there is no kubeadm on this node'
command -v curl >/dev/null || give_up 'there is no curl on this node, with which to see the components come back'
[[ -e $PKI/ca.key ]] || give_up "there is no $PKI/ca.key; certificates of an external CA must be renewed there"

backup=$PWD/before
if [[ ! -d $backup ]]; then
  rm -rf "$backup.part" && mkdir "$backup.part"
  cp -a "$PKI" /etc/kubernetes/*.conf "$backup.part"
  mv "$backup.part" "$backup"
fi
kubeadm certs renew all --config payload/kubeadm.yaml || fail "kubeadm certs renew failed: $(last_error)"
sync -f "$PKI"
for component in $COMPONENTS; do restart "$component"; done
# It holds the CAs' keys.
rm -rf "$backup"
