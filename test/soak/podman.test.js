// Real podman on its CNI backend, switched as docs/runtimes.md says.
import assert from "node:assert/strict";
import { test } from "node:test";
import { answersPing } from "../containerd/flannel-node.js";
import { succeed } from "../install/layouts.js";
import { PLUGIN_FOLDER, TOOL_FOLDER } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { addressOwners, TestNetwork } from "../testbed/network.js";
import { bootNode, until } from "../testbed/node.js";
import { partPath } from "../testbed/parts.js";

const ROOTFS = "/var/lib/rootfs";
const FULL = /no IP addresses available in range set/;

const CONTAINERS_CONF = `[containers]
pids_limit = 0
default_ulimits = []
default_sysctls = []
log_driver = "k8s-file"
[network]
network_backend = "cni"
cni_plugin_dirs = ["${PLUGIN_FOLDER}"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
conmon_path = ["${partPath("podman", "usr/bin/conmon")}"]
runtime = "runc"
[engine.runtimes]
runc = ["${TOOL_FOLDER}/runc"]
`;

const ENV = {
  HOME: "/var/tmp",
  CONTAINERS_CONF: "/var/lib/containers.conf",
  LD_LIBRARY_PATH: ["usr/lib", "lib"].map((folder) => partPath("podman", folder, "x86_64-linux-gnu")).join(":"),
};

test(
  "podman's containers get the addresses of the dead, and of no other",
  needs("root", "plugins", "tools", "podman"),
  async (t) => {
    const node = await bootNode(t, { containers: true });
    const network = new TestNetwork(node, { name: "pods" });
    // podman keeps its locks there, and the machine's own must not be used.
    const ownSharedMemory = () => node.sh("mount -t tmpfs tmpfs /dev/shm");

    async function podman(...args) {
      const program = partPath("podman", "usr/bin/podman");
      const { status, stdout, stderr } = await node.run(program, ["--storage-driver=vfs", ...args], { env: ENV });
      assert.equal(status, 0, stderr);
      return stdout.trim();
    }

    async function startContainers(...names) {
      const containers = [];
      for (const name of names) {
        const flags = ["--detach", "--name", name, "--network=pods", "--security-opt=seccomp=unconfined"];
        const id = await podman("run", ...flags, "--rootfs", ROOTFS, "/busybox", "sleep", "9999");
        const [{ State, NetworkSettings }] = JSON.parse(await podman("inspect", id));
        const { SandboxKey: netns, Networks } = NetworkSettings;
        containers.push({ id, netns, address: Networks.pods.IPAddress, pids: [State.ConmonPid, State.Pid] });
      }
      return containers;
    }

    async function assertLeasedTo(containers) {
      const byAddress = (value) => Object.fromEntries(containers.map((each) => [each.address, value(each)]));
      assert.deepEqual(
        network.leases(),
        byAddress(({ id }) => `${id}\r\neth0`),
      );
      assert.deepEqual(
        await addressOwners(node),
        byAddress(({ netns }) => [netns.split("/").at(-1)]),
      );
      for (const { address } of containers) assert.ok(await answersPing(node, address), address);
    }

    await ownSharedMemory();
    node.write(ENV.CONTAINERS_CONF, CONTAINERS_CONF);
    await node.sh('mkdir "$1"; cp -L "$2/busybox" "$1"', ROOTFS, TOOL_FOLDER);
    await node.sh('ln -sf "$1" "$2"', partPath("plugins", "usr/lib/cni/tuning"), PLUGIN_FOLDER);
    await podman("network", "create", "--subnet=10.89.0.0/29", "pods");

    // Under host-local, a power cut leaves the range full.
    await startContainers("a", "b", "c", "d", "e");
    await node.reboot();
    await ownSharedMemory();
    await assert.rejects(startContainers("refused"), FULL);
    // A bridge whose very first ADD failed is left with a MAC of zeros, which the bridge plugin cannot set again.
    await node.sh("ip link delete cni-podman1");

    await succeed(node, "install", "--as-host-local", "--cni-bin-dir", PLUGIN_FOLDER);
    const [dead, ...living] = await startContainers("f", "g", "h", "i", "j");
    await assertLeasedTo([dead, ...living]);
    await assert.rejects(startContainers("sixth"), /no IP addresses available in range set: \S+ \(5 alive\)/);

    // With its conmon killed first, nothing runs podman's clean-up, and no DEL comes.
    for (const pid of dead.pids) await node.kill(pid);
    await node.sh('umount "$1"; rm "$1"', dead.netns);
    await until("the container to be dead", async () => (await network.states())[dead.address] === "dead");
    const [heir] = await startContainers("heir");
    assert.equal(heir.address, dead.address);
    await assertLeasedTo([heir, ...living]);

    await podman("rm", "--force", "--time=0", "--all");
    assert.deepEqual(network.leases(), {});
  },
);
