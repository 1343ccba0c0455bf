#!/bin/bash
# Usage: enter.sh TREE DISK CGROUP COMMAND...
# Runs COMMAND as PID 1 of a node whose root is TREE with the changes kept in DISK. The caller gives it a network
# namespace. The kernel is the host's, so whatever a node could change for the whole machine is hidden or read-only.
set -euo pipefail
tree=$1 disk=$2 cgroup=$3 root=$2/root

HIERARCHIES=(cpu cpuacct cpuset memory devices freezer blkio pids systemd unified)

# Below the caller's own cgroups, whose limits then still hold. They are listed in DISK/cgroups, for removal.
enter_cgroups() {
  local name controller parent
  for name in "${HIERARCHIES[@]}"; do
    controller=${name/systemd/name=systemd}
    if ! parent=$(grep -E "^[0-9]+:${controller/unified/}:" /proc/self/cgroup); then
      echo "namespace nodes need cgroup v1 in hybrid mode, with $name as a hierarchy of its own" >&2
      exit 1
    fi
    parent=/sys/fs/cgroup/$name${parent#*:*:}
    echo "$parent/$cgroup" >>"$disk/cgroups"
    mkdir "$parent/$cgroup"
    if [[ $name == cpuset ]]; then
      for file in cpuset.{cpus,mems}; do cat "$parent/$file" >"$parent/$cgroup/$file"; done
    fi
    echo $$ >"$parent/$cgroup/cgroup.procs"
  done
}

mount_root() {
  # A volatile overlay spares the host a sync of its whole disk, but will not reuse a work folder.
  rm -rf "$disk/work"
  mkdir -p "$root" "$disk"/{upper,work}
  mount -t overlay -o "lowerdir=$tree,upperdir=$disk/upper,workdir=$disk/work,volatile" overlay "$root"
  for name in containerd kubelet etcd; do
    mkdir -p "$disk/$name" "$root/var/lib/$name"
    mount --bind "$disk/$name" "$root/var/lib/$name"
  done
  mount -t tmpfs -o mode=755 tmpfs "$root/run"
}

mount_dev() {
  mount -t tmpfs -o mode=755 tmpfs "$root/dev"
  for device in null:1:3 zero:1:5 full:1:7 random:1:8 urandom:1:9 tty:5:0 kmsg:1:3 console:1:3; do
    IFS=: read -r name major minor <<<"$device"
    mknod -m 666 "$root/dev/$name" c "$major" "$minor"
  done
  mkdir "$root"/dev/{pts,shm}
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
  ln -s pts/ptmx /proc/self/fd "$root/dev"
}

mount_sys() {
  mount -t sysfs -o ro sysfs "$root/sys"
  mount -t tmpfs -o mode=755 tmpfs "$root/sys/fs/cgroup"
  for name in "${HIERARCHIES[@]}"; do
    mkdir "$root/sys/fs/cgroup/$name"
    case $name in
      unified) mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup/$name" ;;
      *) mount -t cgroup -o "${name/systemd/none,name=systemd}" cgroup "$root/sys/fs/cgroup/$name" ;;
    esac
  done
}

pretend() {
  local file=$disk/proc-${1//\//-}
  echo "$2" >"$file"
  mount --bind "$file" "$root/proc/$1"
}

mount_proc() {
  mount -t proc proc "$root/proc"
  mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
  mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
  mount -o remount,bind,rw "$root/proc/sys/net"
  # kubelet insists on these values, and would set them for the whole machine.
  pretend sys/vm/overcommit_memory 1
  pretend sys/vm/panic_on_oom 0
  pretend sys/kernel/panic 10
  pretend sys/kernel/panic_on_oops 1
  pretend sys/kernel/keys/root_maxkeys 1000000
  pretend sys/kernel/keys/root_maxbytes 25000000
  pretend sys/kernel/random/boot_id "$(</proc/sys/kernel/random/uuid)"
  pretend cmdline ''
  # `swapoff -a` works from this list.
  if [[ -e /proc/swaps ]]; then pretend swaps "$(head -n 1 /proc/swaps)"; fi
  if [[ -e /proc/sysrq-trigger ]]; then pretend sysrq-trigger ''; fi
}

if (($$ != 1)); then
  enter_cgroups
  # The node dies with the test that started it.
  exec setpriv --pdeathsig KILL \
    unshare --mount --propagation private --pid --uts --ipc --cgroup --fork --kill-child "$0" "$@"
fi

mount_root
mount_dev
mount_sys
mount_proc
cd "$root"
pivot_root . mnt
hash -r
umount --lazy /mnt
mount --make-rshared /
exec "${@:4}"
