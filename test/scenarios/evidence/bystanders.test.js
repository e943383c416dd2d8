// Only what bears on a lease speaks for it. None of these keeps a dead pod's address, or takes a free one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { assertFrees, assertKeeps } from "../../testbed/assertions.js";
import { EXECUTABLE, PLUGIN_FOLDER } from "../../testbed/disk.js";
import { needs } from "../../testbed/needs.js";
import { deleteNetns, idOf, inodeOf, makeSandbox, parseAnswer, rangeOf, TestNetwork } from "../../testbed/network.js";
import { until } from "../../testbed/node.js";
import { LISTED_FILE, STAND_IN_SOCKET, startStandInRuntime } from "../../testbed/stand-in-runtime.js";
import { AS_NOBODY, bootNetwork, HOST_LOCAL, leak, leased, linger, runIn } from "../stage/node.js";

const options = needs("root", "plugins");
const withUsersNetns = needs("root", "plugins", "user-namespaces");
const USERS_NETNS = [...AS_NOBODY, "unshare", "--map-root-user", "--net"];
const CARRY_ALL = 'for n in 2 3; do ip addr add "10.1.0.$n/24" dev "$1"; done';

/** Each puts both of the range's addresses into namespaces that have no link to the network. */
const CARRIERS = {
  "a user's netns": (node) =>
    linger(node, USERS_NETNS, `ip link add eth0 type veth peer name far0; ${CARRY_ALL}`, { args: ["eth0"] }),
  "a nested cluster's pod": async (node) => {
    const [, pod] = [await makeSandbox(node, "kind"), await makeSandbox(node, "nested")];
    await node.sh(`ip link add docker0 type bridge; ip link add v0 master docker0 type veth peer name eth0 netns kind
      ip -n kind link add cni0 type bridge; ip -n kind link add v1 master cni0 type veth peer name eth0 netns nested`);
    await runIn(node, pod, CARRY_ALL, "eth0");
  },
  "another network on the same subnet": async (node) => {
    const main = { bridge: "other0", isGateway: false };
    const other = new TestNetwork(node, { ...rangeOf(2), name: "other", via: "bridge", main });
    for (const name of ["x", "y"]) await other.addSandbox(name, { cached: true });
  },
};

for (const [what, carry] of Object.entries(CARRIERS)) {
  for (const via of ["bridge", "macvlan"]) {
    const needed = what === "a user's netns" ? withUsersNetns : options;
    test(`${via}: ${what} neither fills the range nor pins a lease`, needed, async (t) => {
      const network = await bootNetwork(t, { ...rangeOf(2), via });
      await carry(network.node);
      const [dead, living] = [await network.addSandbox("dead"), await network.addSandbox("living")];
      await deleteNetns(network.node, dead);
      await assertFrees(network, dead.address);
      assert.deepEqual(leased(network), [dead.address, living.address]);
    });
  }
}

test("nothing that another user's processes do keeps a dead lease or a ghost", withUsersNetns, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(3), via: "bridge", gracePeriod: 0, lockTimeout: 2 });
  const { node } = network;
  const caller = await startStandInRuntime(node, { program: "/opt/engine/containerd" });
  const ours = await network.addSandbox("ours", { cri: true, caller });
  node.write(LISTED_FILE, ours.id);
  const ghost = await network.addSandbox("ghost", { ...HOST_LOCAL, cri: true, cached: true });
  const traceless = await leak(network, "traceless", HOST_LOCAL);
  node.write(LISTED_FILE, "");
  await deleteNetns(node, ours);

  await linger(node, AS_NOBODY, 'if [ -r "$1" ]; then exec 9<"$1"; flock --shared 9; fi', {
    args: [`${network.folder}/lock`],
  });
  const ids = [ours, ghost, traceless].map(({ id }) => id);
  for (const id of ids) {
    const env = { CNI_COMMAND: "ADD", CNI_CONTAINERID: id };
    await node.start(
      AS_NOBODY[0],
      [...AS_NOBODY.slice(1), "sh", "-c", 'sleep infinity & : >"/run/lingering/$2"; wait', "shim", "-id", id],
      { env },
    );
    await until("the user's shim", () => node.exists(`/run/lingering/${id}`));
  }
  await startStandInRuntime(node, { program: "/opt/user/k3s", socket: "/run/user/containerd.sock", uid: 65534, ids });
  await startStandInRuntime(node, {
    program: "/opt/user/crio",
    socket: "/run/user/crio.sock",
    uid: 65534,
    behaviour: "hangs",
  });
  // A working directory and an open file whose paths are too long to print.
  await linger(
    node,
    AS_NOBODY,
    "cd /run/lingering; n=$(printf %0200d 0); for i in {1..22}; do mkdir $n; cd $n; done; exec 8<. 9>file",
  );
  await linger(
    node,
    USERS_NETNS,
    String.raw`ip link add $'\x01"\\\xff' type bridge; ip addr add 10.1.0.2/24 dev $'\x01"\\\xff'`,
  );

  const heir = await assertFrees(network, ours.address);
  assert.deepEqual(leased(network), [heir.address]);
});

test("a rootless runtime reclaims beside root's processes and namespaces", withUsersNetns, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "ptp", dataDir: "/run/lingering/networks" });
  const { node } = network;
  await makeSandbox(node, "roots");
  // The project's own folder may be closed to other users.
  await node.sh(
    'mkdir /opt/open; for f in "$1" "$2"; do touch "/opt/open/${f##*/}"; mount --bind "$f" "/opt/open/${f##*/}"; done',
    EXECUTABLE,
    `${PLUGIN_FOLDER}/ptp`,
  );
  const rootless = await linger(node, [...USERS_NETNS, "--mount"], "mount -t tmpfs tmpfs /run/netns");
  const inside = ["nsenter", "--target", `${rootless.pid}`, "--user", "--mount", "--net"];
  const add = async (name) => {
    await node.sh('"$@"', ...inside, "ip", "netns", "add", name);
    const [, , call] = network.invocation(
      "ADD",
      { id: idOf(name), netns: `/run/netns/${name}` },
      { env: { CNI_PATH: "/opt/open" } },
    );
    return parseAnswer(await node.run(inside[0], [...inside.slice(1), "/opt/open/ptp"], call));
  };
  assert.equal((await add("first")).address, "10.1.0.2");
  assert.match((await add("second")).error.msg, /\(1 alive\)/);
  await node.sh('"$@"', ...inside, "ip", "netns", "delete", "first");
  const { address, stdout } = await add("third");
  assert.equal(address, "10.1.0.2", stdout);
});

test("a shim with no child is an owner only until the runtime answers without its sandbox", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "ptp", runtimeEndpoint: STAND_IN_SOCKET, gracePeriod: 0 });
  const { node } = network;
  const ghost = await network.addSandbox("ghost", { cri: true });
  node.write("/run/shim", "sleep infinity & echo $! >/run/child; wait; rm /run/child; read -r <>/run/never");
  await node.sh("mkfifo /run/never");
  await node.start("bash", ["/run/shim", "-namespace", "k8s.io", "-id", ghost.id]);
  const child = await until("the container", () => node.exists("/run/child") && Number(node.read("/run/child")));
  const runtime = await startStandInRuntime(node);
  assert.match((await assertKeeps(network)).msg, /\(1 alive\)/);

  await runtime.kill();
  await node.kill(child);
  await until("the container to end", () => !node.exists("/run/child"));
  assert.match((await assertKeeps(network)).msg, /\(1 alive\)/);
  await startStandInRuntime(node);
  await assertFrees(network, ghost.address);
});

test("a user's netns that has a dead macvlan pod's inode number does not pass for it", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "macvlan" });
  const { node } = network;
  // The kernel hands out the lowest free number, but other tests compete for it, so this may take rounds.
  for (let round = 0; ; round++) {
    const old = await network.addSandbox(`old-${round}`, { cached: true });
    const inode = await inodeOf(node, old.netns);
    await deleteNetns(node, old);
    await sleep(100);
    for (let tries = 0; tries < 10; tries++) {
      const { pid } = await linger(node, ["unshare", "--net", ...AS_NOBODY], ":");
      if ((await inodeOf(node, `/proc/${pid}/ns/net`)) === inode) return assertFrees(network, old.address);
    }
    await network.del(old, { direct: true });
  }
});

test("a lease whose runtime died during the ADD is judged by the runtime that comes next", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  const { node } = network;
  const program = "/opt/engine/containerd";
  const caller = await startStandInRuntime(node, { program });
  const orphan = await makeSandbox(node, "orphan", { cri: true });
  // The main plugin goes on once PID 1 has taken it over.
  const script = `exec 3<&0; (while [ -e /proc/${caller.pid} ]; do sleep 0.01; done; exec "$1" <&3 >/run/result) &`;
  await network.call("ADD", orphan, { caller, wrap: ["sh", "-c", `exec >/dev/null 2>&1; ${script}`, "sh"] });
  await caller.kill();
  await until("the ADD to end", () => node.exists("/run/result") && node.read("/run/result").includes("10.1.0.2"));
  await until("the plugin to exit", async () => (await network.states())["10.1.0.2"] === "unknown");

  await assertFrees(network, "10.1.0.2", { caller: await startStandInRuntime(node, { program }) });
});
