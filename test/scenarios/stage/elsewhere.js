// Callers and guests that are not the node's own pods.
import { idOf } from "../../testbed/network.js";
import { until } from "../../testbed/node.js";
import { linger } from "./node.js";

const BOOT_ID = "/proc/sys/kernel/random/boot_id";

/**
 * A container as Podman starts it, which shares the node's /var/lib/cni. With `isMachine` it is another machine.
 * Resolves to a sandbox of its own, the command to run a caller under, and its first process.
 */
export async function startContainer(node, { isMachine = false } = {}) {
  await node.sh(`cat ${isMachine ? "/proc/sys/kernel/random/uuid" : BOOT_ID} >/run/its-boot-id; sleep 0.05`);
  const script = `
    mount -t proc proc /proc; mount --bind /run/its-boot-id ${BOOT_ID}
    umount -l /run/netns/* 2>/dev/null || true; mount -t tmpfs tmpfs /run/netns; ip netns add own
    ${isMachine ? "" : ": >/run/.containerenv"}
    ip link add uplink up type bridge; ip route add default dev uplink`;
  const outer = await linger(node, ["unshare", "-n", "-m", "-p", "-f"], script);
  const pid = node.read(`/proc/${outer.pid}/task/${outer.pid}/children`).trim();
  return {
    pid,
    sandbox: { id: idOf("contained"), netns: "/run/netns/own" },
    wrap: ["nsenter", "-t", pid, "-n", "-m", "-p"],
  };
}

/** A VM on the bridge: a link that answers for the address, and that no netns of the node leads to. */
export async function startGuest(node, bridge, cidr) {
  await node.sh('ip link add tap0 up master "$1" type veth peer name guest0', bridge);
  const script = `nsenter -t 1 -n ip link set guest0 netns $$; ip addr add "$1" dev guest0; ip link set guest0 up; ip link set lo up
    exec 9<>/dev/udp/127.0.0.1/9; exec nsenter -t 1 -n sleep infinity`;
  const guest = await node.start("unshare", ["-n", "bash", "-ec", script, "bash", cidr]);
  await until("the guest", () => node.read(`/proc/${guest.pid}/comm`) === "sleep\n");
  await until("its link", async () => /state UP/.test(await node.sh("ip link show tap0")));
  return guest;
}
