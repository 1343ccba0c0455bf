# shellcheck shell=bash disable=SC2034 # the tasks use the variables
# Where this node's kubelet is, and what an upgrade keeps so that it can put it back.
staged=/opt/metalman/$VERSION
before=/var/lib/metalman/before-$VERSION
DROP_IN=/etc/systemd/system/kubelet.service.d/99-metalman-program.conf
# kubeadm rewrites these for the new kubelet.
KUBELET_FILES=(/var/lib/kubelet/{config.yaml,kubeadm-flags.env})

# The command line that counts, with its continuation lines joined.
kubelet_command() {
  systemctl cat kubelet.service | sed -e :more -e '/\\$/{N;s/\\\n//;bmore}' | sed -n 's/^ExecStart=//p' | tail -n 1
}

command_line=$(kubelet_command)
program=${command_line%% *}
if [[ $program != /*/kubelet ]]; then
  give_up "kubelet.service starts \"$program\", and only a kubelet that it starts directly can be replaced"
fi

# keep FILE... saves each as it was before the first attempt.
keep() {
  local file
  mkdir -p "$before"
  for file; do
    if [[ -e $file && ! -e $before/${file##*/} ]]; then replace "$before/${file##*/}" "$file"; fi
  done
}
