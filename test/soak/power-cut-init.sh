#!/bin/busybox sh
# PID 1 of the virtual machine in power-cut.test.js. The kernel's command line sets $phase.
export PATH=/bin
for applet in mount insmod sha256sum cut sleep sync stat; do /bin/busybox ln -s busybox "/bin/$applet"; done
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t tmpfs tmpfs /run
for module in virtio virtio_ring virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci virtio_blk llc stp bridge veth; do
  insmod "/modules/$module.ko"
done
# File names reach the disk within a second, and their contents much later.
echo 100000 >/proc/sys/vm/dirty_expire_centisecs
mount -t ext4 -o commit=1 /dev/vda /var/lib

# call PLUGIN IPAM NAME NETNS
call() {
  echo "{\"cniVersion\":\"1.0.0\",\"name\":\"pods\",\"type\":\"bridge\",\"isGateway\":true,
    \"ipam\":{\"type\":\"$2\",\"subnet\":\"10.1.0.0/24\",\"rangeStart\":\"10.1.0.2\",\"rangeEnd\":\"10.1.0.8\"}}" |
    CNI_COMMAND=ADD CNI_CONTAINERID=$(echo "$3" | sha256sum | cut -c1-64) CNI_NETNS=$4 CNI_IFNAME=eth0 \
      CNI_PATH=/opt/cni/bin "/opt/cni/bin/$1"
}

# pod IPAM NAME
pod() {
  /bin/ip netns add "$2"
  call bridge "$1" "$2" "/run/netns/$2"
  /bin/nsenter "--net=/run/netns/$2" sleep 9999 &
}

if [ "$phase" = first ]; then
  pod host-local-gc a
  pod host-local b
  sync
  pod host-local-gc c
  pod host-local d
  call host-local-gc host-local-gc vm /dev/null
  pod host-local-gc e
  pod host-local f
  sleep 3
else
  stat -c "LEASE %s %n" /var/lib/cni/networks/pods/10.*
  for name in g h i j k l m; do pod host-local-gc $name; done
fi
echo READY
sleep 9999
