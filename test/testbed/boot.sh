#!/bin/sh
# PID 1 of a test node, inside new namespaces. It hides the machine's state, then runs the agent and reaps orphans.
set -eu
disk=$1 project=$2 node=$3

mount --bind "$disk/boot_id" /proc/sys/kernel/random/boot_id
# Covered mounts are still listed, and Nomad would take the machine's cgroups for the node's.
umount -l /sys/fs/cgroup 2>/dev/null || true
mount -t sysfs sysfs /sys 2>/dev/null || true
if [ -e "$disk/with-containers" ]; then mount -t cgroup2 cgroup2 /sys/fs/cgroup; fi

# The project or the disk may lie below a folder that is about to be covered, so both are reached by descriptor.
exec 7<"$project" 8<"$disk"
cd "$disk"
# Without root this can fail. The tests that write to /etc ask for root.
mount -t overlay overlay -o lowerdir=/etc,upperdir=etc,workdir=etc-work /etc 2>/dev/null || [ ! -e as-root ]
# The machine's own cluster, if it has one, must not show through.
for folder in cni rancher kubernetes containerd; do
  if [ -d "/etc/$folder" ] && [ ! -d "etc/$folder" ]; then mount -t tmpfs tmpfs "/etc/$folder"; fi
done
# `install` takes the name host-local in a CNI folder, and must never reach the machine's own.
for folder in /usr/lib/cni /usr/libexec/cni; do
  if [ -d "$folder" ]; then mount -t tmpfs tmpfs "$folder"; fi
done
# `install` puts a link in /usr/local. The machine's own copy of the command must not show through.
if [ -e as-root ]; then
  mkdir -p usr-local usr-local-work
  mount -t overlay overlay -o lowerdir=/usr/local,upperdir=usr-local,workdir=usr-local-work /usr/local
  [ -d usr-local/bin ] || rm -f /usr/local/bin/host-local-gc
fi
mount -t tmpfs tmpfs /run
mount -c --bind /proc/self/fd/8/opt /opt
mount -c --bind /proc/self/fd/8/var /var
if [ ! -e "$project/package.json" ]; then
  mkdir -p "$project"
  mount -c --rbind /proc/self/fd/7 "$project"
fi
exec 7<&- 8<&-
cd /

# The machine may be a container, and the plugin must not take the node for one. So the node gets a root of its own.
if [ -e /.dockerenv ] || [ "$(stat -f -c %T /)" = overlayfs ]; then
  mkdir /run/root
  mount -t tmpfs -o mode=755 tmpfs /run/root
  mount --make-unbindable /run/root
  for entry in /*; do
    if [ -L "$entry" ]; then
      cp -P "$entry" /run/root
    elif [ -d "$entry" ]; then
      mkdir "/run/root$entry"
      mount -c --rbind "$entry" "/run/root$entry"
    fi
  done
  mount --make-private /run/root
  pivot_root /run/root /run/root/run/root
  umount -l /run/root
  rmdir /run/root
  cd /
fi

# As on a real node, so that `ip netns` makes no mount of its own.
mkdir /run/netns
mount --make-shared /run
ip link set lo up

"$node" "$project/test/testbed/agent.js" &
wait $!
