# shellcheck shell=bash source-path=SCRIPTDIR
# Has the new kubeadm upgrade this node's control plane and the kubelet's settings. kubeadm undoes a step that fails.
# shellcheck source=kubelet-unit.sh
source ./kubelet-unit.sh
PATCHES=/etc/metalman/kubeadm-patches

keep "${KUBELET_FILES[@]}"
if grep -qsx "METHOD='\?kubelet'\?" /etc/metalman/node/settings || [[ ! -e /var/lib/kubelet/kubeadm-flags.env ]]; then
  echo 'this node did not join by kubeadm'
  exit 0
fi

words=(node)
if [[ $APPLY ]]; then words=(apply "$VERSION" --yes --allow-release-candidate-upgrades); fi
if [[ -d $PATCHES ]]; then words+=(--patches "$PATCHES"); fi
"$staged/kubeadm" upgrade "${words[@]}" || fail "kubeadm upgrade ${words[0]} failed: $(last_error)"
