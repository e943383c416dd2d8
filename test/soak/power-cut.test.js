// A real power cut: qemu is killed with pods running on an ext4 disk, and the next boot has to free everything.
import assert from "node:assert/strict";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { bootNode, until } from "../testbed/node.js";
import { partPath } from "../testbed/parts.js";

const MAKE_INITRAMFS = `
mkdir -p /var/tmp/root && cd /var/tmp/root && mkdir -p bin modules proc sys dev run var/lib opt/cni/bin
take() { cp -L "$1" "$2"; for library in $(ldd "$1" | grep -o '/[^ ]*'); do cp -L --parents "$library" .; done; }
take "$1" opt/cni/bin/host-local-gc
for plugin in bridge host-local; do take "/opt/cni/bin/$plugin" opt/cni/bin; done
for tool in ip nsenter flock umount; do take "$(command -v $tool)" bin; done
cp -L /opt/tools/busybox bin
find "$2/lib/modules" -regex '.*/\\(virtio[a-z_]*\\|llc\\|stp\\|bridge\\|veth\\)\\.ko' -exec cp {} modules ';'
cp "$3" init; chmod +x init; ln -s /run var/run
find . | busybox cpio -o -H newc > /var/tmp/initramfs
truncate -s 64M /var/tmp/disk; mkfs.ext4 -q /var/tmp/disk`;

async function bootMachine(node, phase) {
  const libraries = ["usr/lib", "lib"].map((folder) => partPath("qemu", folder, "x86_64-linux-gnu"));
  const script = `exec "$0/usr/bin/qemu-system-x86_64" -L "$0/usr/share/qemu" -L "$0/usr/share/seabios" -accel tcg -cpu max -m 1024 \
    -nodefaults -display none -no-reboot -serial "file:/run/$2" -drive file=/var/tmp/disk,format=raw,if=virtio \
    -kernel "$1"/boot/vmlinuz-* -initrd /var/tmp/initramfs -append "console=ttyS0 quiet panic=-1 phase=$2"`;
  const env = { LD_LIBRARY_PATH: libraries.join(":"), QEMU_MODULE_DIR: `${libraries[0]}/qemu` };
  const machine = await node.start("sh", ["-c", script, partPath("qemu"), partPath("kernel"), phase], { env });
  let ended;
  machine.exited.then((outcome) => (ended = outcome));
  const output = () => (node.exists(`/run/${phase}`) ? node.read(`/run/${phase}`).replaceAll("\r", "") : "");
  await until(`the ${phase} boot`, () => ended || output().includes("READY"), 900);
  await machine.kill();
  assert.match(output(), /READY/, ended.stderr + output());
  return output();
}

test(
  "after a power cut with pods running, the next boot frees everything",
  needs("root", "plugins", "tools", "qemu", "kernel"),
  async (t) => {
    const node = await bootNode(t);
    await node.sh(MAKE_INITRAMFS, EXECUTABLE, partPath("kernel"), `${import.meta.dirname}/power-cut-init.sh`);
    const addressesIn = (output) =>
      Array.from(output.matchAll(/"address": "(10\.1\.0\.\d+)/g), (match) => match[1]).sort();

    const before = await bootMachine(node, "first");
    assert.equal(new Set(addressesIn(before)).size, 7, before);

    const after = await bootMachine(node, "second");
    const sizes = Array.from(after.matchAll(/^LEASE (\d+)/gm), (match) => Number(match[1]));
    t.diagnostic(`lease file sizes after the cut: ${sizes.join(" ")}`);
    assert.ok(sizes.includes(0), "the cut left empty lease files");
    // 10.1.0.6 is a VM's. Nothing but the plugin flushed its lease and its record, and they must be whole.
    assert.deepEqual(
      addressesIn(after),
      addressesIn(before).filter((address) => address !== "10.1.0.6"),
      after,
    );
    assert.match(after, /no IP addresses available in range set: \S+ \(6 alive, 1 unwatched\)/);
  },
);
