# shellcheck shell=bash source-path=SCRIPTDIR
# Gives this node the PARTS of its settings that have changed, and puts all back unless it stays well.
# shellcheck source=components.sh
source ./components.sh
NODE=/etc/metalman/node PATCHES=/etc/metalman/kubeadm-patches MANIFESTS=/etc/kubernetes/manifests
CONFIG=payload/root$NODE/kubeadm-init.yaml
STEADY_SECONDS=5

setting() (
  # shellcheck source=/dev/null
  source "$NODE/settings" && echo "${!1:-}"
)

# keep FILE... saves each as it was before this task, or that it was absent.
keep() {
  local file
  for file; do
    grep -qsxF "$file" kept && continue
    [[ ! -e $file ]] || cp --parents --preserve=mode "$file" before
    sync -f . && echo "$file" >>kept
  done
}

has_changed() {
  local file
  for file; do
    grep -qsxF "$file" kept && [[ -e $file || -e before$file ]] && ! cmp -s "$file" "before$file" && return
  done
  return 1
}

# put FILE [NEW]
put() {
  keep "$1"
  (umask 022 && mkdir -p "${1%/*}")
  replace "$1" "${2:-payload/root$1}"
}

roll_back() {
  local file services=()
  trap - ERR
  has_changed /etc/containerd/config.toml "$NODE/proxy.env" && services+=(containerd)
  has_changed /var/lib/kubelet/config.yaml "$NODE/proxy.env" && services+=(kubelet)
  while IFS= read -r file; do
    if [[ ! -e before$file ]]; then rm -f "$file"; elif has_changed "$file"; then replace "$file" "before$file"; fi
  done <kept
  ((${#services[@]} == 0)) || systemctl restart "${services[@]}" || true
  if [[ ${component:-} ]]; then WAIT_SECONDS=120 runs_anew "$component" || true; fi
  rm -rf before
  give_up "the settings were rolled back, because $1"
}

# stays_up UNIT CHECK...
stays_up() {
  local deadline=$(($(now) + 60)) run since=''
  systemctl restart "$1" || return
  run=$(systemctl show --value --property InvocationID "$1")
  while (($(now) < deadline)) && [[ $(systemctl show --value --property InvocationID "$1") == "$run" ]]; do
    if "${@:2}" &>/dev/null; then : "${since:=$(now)}"; else since=''; fi
    [[ ! $since ]] || (($(now) - since < STEADY_SECONDS)) || return 0
    sleep 1
  done
  return 1
}

restart_or_roll_back() {
  echo "restarting $1"
  stays_up "$@" && return
  journalctl --unit "$1" --lines 15 --output cat --no-pager || true
  roll_back "$1 did not stay up"
}

# containerd starts also when its plugin for Kubernetes does not.
serves_cri() {
  local plugins
  plugins=$(ctr plugins list) && ! grep -q 'cri.*error' <<<"$plugins"
}

restart_kubelet() {
  restart_or_roll_back kubelet curl --silent --fail --noproxy '*' http://127.0.0.1:10248/healthz
}

# logs_of COMPONENT PATTERN lists those of its new pod. The old one logs too, while it ends.
logs_of() {
  find /var/log/pods -path "*/kube-system_$1-*" -name "$2" | grep -vFf "pods-$1"
}

# runs_anew COMPONENT succeeds once another process than that of `old-COMPONENT` is steady, and else sets $fault.
runs_anew() {
  local deadline=$(($(now) + WAIT_SECONDS)) pid steady='' since
  while (($(now) < deadline)); do
    pid=$(process_of "$1") || true
    if [[ ! $pid || $pid == "$(<"old-$1")" ]] || ! is_healthy "$1"; then pid=''; fi
    if [[ $pid != "$steady" ]]; then steady=$pid since=$(now); fi
    [[ ! $steady ]] || (($(now) - since < STEADY_SECONDS)) || return 0
    # The kubelet numbers a container's logs by its restarts, and keeps each pod's in a folder of its own.
    if [[ ! ${fault:-}$pid ]] && [[ $(logs_of "$1" 2.log) ]]; then
      fault='keeps crashing' && return 1
    fi
    sleep 1
  done
  fault="was not healthy within ${WAIT_SECONDS}s"
  return 1
}

# remake COMPONENT PHASE...
remake() {
  local manifest=$MANIFESTS/$1.yaml
  [[ -e $manifest ]] || return 0
  if [[ ! -e began-$1 ]]; then
    process_of "$1" >"old-$1" || true
    { echo 'none so far' && ls /var/log/pods; } >"pods-$1" && touch "began-$1"
  fi
  keep "$manifest"
  kubeadm init phase "${@:2}" --config "$CONFIG" || roll_back "kubeadm refused them: $(last_error)"
  has_changed "$manifest" || return 0
  echo "restarting $1"
  runs_anew "$1" && return
  # Of all its starts, since the last may be yet to say anything.
  logs_of "$1" '*.log' | sort -V | xargs -r cat | tail -n 10 | cut -d ' ' -f 4- || true
  component=$1
  : >"old-$1"
  roll_back "$1 $fault"
}

change_files() {
  local file
  for file in /etc/containerd/certs.d/*/hosts.toml; do
    if grep -qsx '# Written by metalman.' "$file"; then keep "$file" && rm "$file"; fi
  done
  for file in payload/root/etc/containerd/certs.d/*/hosts.toml; do
    [[ ! -e $file ]] || sed -i "s|\"SERVER_URL\"|\"$(setting SERVER_URL)\"|" "$file"
  done
  while IFS= read -r file; do put "$file"; done <payload/files
}

change_containerd() {
  local major=2 config=payload/root/etc/containerd/config.toml pause
  [[ $(containerd --version) =~ \ v?1\.[0-9]+\. ]] && major=1
  if [[ ! -e $config ]]; then
    pause=$(kubeadm config images list --kubernetes-version "$(kubeadm version --output short)" \
      ${IMAGE_REPOSITORY:+--image-repository "$IMAGE_REPOSITORY"} | grep /pause:)
    config=payload/root$NODE/containerd-$major.toml
    sed -i "s|\"PAUSE_IMAGE\"|\"$pause\"|" "$config"
  fi
  put /etc/containerd/config.toml "$config"
  keep "$NODE/proxy.env"
  if [[ -e payload/root$NODE/proxy.env ]]; then put "$NODE/proxy.env"; else rm -f "$NODE/proxy.env"; fi
  if has_changed /etc/containerd/config.toml "$NODE/proxy.env"; then restart_or_roll_back containerd serves_cri; fi
  if has_changed "$NODE/proxy.env"; then restart_kubelet; fi
}

change_kubelet() {
  if [[ $(setting METHOD) == kubelet ]]; then
    put /var/lib/kubelet/config.yaml "payload/root$NODE/kubelet.yaml"
  else
    put "$PATCHES/kubeletconfiguration+merge.yaml"
    keep /var/lib/kubelet/config.yaml
    kubeadm upgrade node phase kubelet-config --patches "$PATCHES" || roll_back "kubeadm refused them: $(last_error)"
  fi
  if has_changed /var/lib/kubelet/config.yaml; then restart_kubelet; fi
}

change_etcd() {
  remake etcd etcd local
}

change_control_plane() {
  put /etc/kubernetes/audit/policy.yaml
  # kubeadm leaves a certificate that exists. The API server reads the new one without a restart.
  keep /etc/kubernetes/pki/apiserver.{crt,key}
  rm -f /etc/kubernetes/pki/apiserver.{crt,key}
  kubeadm init phase certs apiserver --config "$CONFIG" || roll_back "kubeadm refused them: $(last_error)"
  remake kube-apiserver control-plane apiserver
  remake kube-controller-manager control-plane controller-manager
  remake kube-scheduler control-plane scheduler
}

mkdir -p before && touch kept
trap '((BASH_SUBSHELL > 0)) || roll_back "line $LINENO of ${BASH_SOURCE[0]##*/} failed"' ERR
for part in $PARTS; do "change_${part//-/_}"; done
# For upgrades, and for the control planes that join later.
if [[ $PARTS =~ etcd|control-plane ]]; then
  kubeadm init phase upload-config kubeadm --config "$CONFIG" || fail "kubeadm could not store them: $(last_error)"
fi
# It may hold keys and logins.
rm -rf before
