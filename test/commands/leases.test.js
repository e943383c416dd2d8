// list, sweep, release and history.
import assert from "node:assert/strict";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import {
  addressOwners,
  deleteNetns,
  idOf,
  makeSandbox,
  rangeOf,
  startProcessIn,
  TestNetwork,
} from "../testbed/network.js";
import { bootNode, until } from "../testbed/node.js";
import { STAND_IN_SOCKET, startStandInRuntime } from "../testbed/stand-in-runtime.js";

const options = needs("plugins");

/** One lease in each state, at 10.1.0.2 to 10.1.0.6. */
async function mixedNode(t) {
  const network = new TestNetwork(await bootNode(t), {
    ...rangeOf(10),
    via: "bridge",
    runtimeEndpoint: STAND_IN_SOCKET,
  });
  const { node } = network;
  await startStandInRuntime(node);
  const alive = await network.addSandbox("alive", { cached: true });
  const dead = await network.addSandbox("dead", { cached: true });
  const unknown = await network.addSandbox("unknown", { cached: true });
  await network.add({ id: idOf("vm"), netns: "/dev/null" }, { direct: true });
  const ghost = await network.addSandbox("ghost", { cached: true, cri: true, ipam: { gracePeriod: 0 } });
  await node.sh('touch /run/copy; mount --bind "$1" /run/copy', unknown.netns);
  for (const sandbox of [dead, unknown]) await deleteNetns(node, sandbox);
  return { node, network, alive, dead, unknown, ghost };
}

test("list shows a usage bar and each lease's verdict, and changes nothing", options, async (t) => {
  const { node, alive } = await mixedNode(t);
  const before = node.tree("/var/lib/cni");
  const { status, stdout, stderr } = await node.command("list");
  assert.deepEqual([status, stderr], [0, ""]);
  assert.match(
    stdout,
    /\[#{15}\.{15}\] 5\/10 {2}10\.1\.0\.2-10\.1\.0\.11 {2}\(1 alive, 1 dead, 1 ghost, 1 unknown, 1 unwatched\)/,
  );
  assert.match(stdout, /ADDRESS +POD +CONTAINER +AGE +VERDICT +REASON\n/);
  assert.match(stdout, new RegExp(`10.1.0.2 +default/alive +${alive.id.slice(0, 13)} +\\d+s +alive +its netns`));

  const [{ name, capacity, leases }] = (await node.commandJson("list")).networks;
  const { ageSeconds, ...first } = leases[0];
  assert.deepEqual([name, capacity, leases.length, typeof ageSeconds], ["pods", 10, 5, "number"]);
  assert.deepEqual(first, {
    address: "10.1.0.2",
    containerId: alive.id,
    ifname: "eth0",
    netns: alive.netns,
    pod: "default/alive",
    state: "alive",
    reason: `its netns ${alive.netns} exists`,
  });
  assert.deepEqual(node.tree("/var/lib/cni"), before);
});

test(
  "list finds a plain host-local node's ranges in its conflist and subnet.env, or in libcni's cache",
  options,
  async (t) => {
    const node = await bootNode(t);
    const flannel = new TestNetwork(node, { name: "cbr0", subnet: "10.1.42.0/24", dataDir: "/var/lib/elsewhere" });
    await deleteNetns(node, await flannel.addSandbox("leaked", { type: "host-local" }));
    const subnetEnv = (subnet) =>
      `FLANNEL_NETWORK=10.1.0.0/16\r\n\r\nFLANNEL_SUBNET=${subnet}\r\nFLANNEL_MTU=1450\r\nFLANNEL_IPMASQ=false\r\n`;
    node.write("/run/flannel/subnet.env", subnetEnv("10.1.42.1/24"));
    node.write("/var/lib/rancher/k3s/agent/etc/cni/net.d/10-flannel.conflist", {
      name: "cbr0",
      plugins: [{ type: "flannel", ipam: { dataDir: "/var/lib/elsewhere" } }],
    });
    await new TestNetwork(node, { ...rangeOf(7), via: "bridge" }).addSandbox("living", {
      type: "host-local",
      cached: true,
    });

    const before = node.tree("/var/lib");
    const { networks } = await node.commandJson("list");
    assert.deepEqual(
      networks.map(({ name, capacity, leases }) => [name, capacity, leases.map(({ state }) => state)]),
      [
        ["pods", 7, ["alive"]],
        ["cbr0", 253, ["dead"]],
      ],
    );
    assert.deepEqual(node.tree("/var/lib"), before);

    node.write("/run/flannel/subnet.env", subnetEnv('"10.1.42.1/24"'));
    const { stdout, stderr } = await node.command("list");
    assert.match(stderr, /subnet.env.*flannel takes no quotes/);
    assert.match(stdout, /10\.1\.42\.2 .*dead/);
  },
);

test("--root reads the node from where it is mounted", options, async (t) => {
  const { node, network } = await mixedNode(t);
  const expected = await network.states();
  // As in a pod: the node's files are only below the mount, and /var/run is an absolute symlink.
  const script =
    'mkdir -p /opt/host; mount --rbind / /opt/host; mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib; exec "$@"';
  const inPod = async (...args) =>
    JSON.parse(
      await node.sh('unshare -m sh -c "$@"', script, "sh", EXECUTABLE, ...args, "--root", "/opt/host", "--json"),
    ).networks[0];
  assert.deepEqual(
    Object.fromEntries((await inPod("list")).leases.map(({ address, state }) => [address, state])),
    expected,
  );
  assert.deepEqual(
    (await inPod("sweep")).freed.map(({ state }) => state),
    ["dead", "ghost"],
  );
  assert.equal((await addressOwners(node))["10.1.0.6"], undefined);
});

test(
  "sweep says what it freed and what it kept, and --dry-run says the same and changes nothing",
  options,
  async (t) => {
    const { node, network } = await mixedNode(t);
    const before = node.tree("/var/lib/cni");
    assert.match(
      (await node.command("sweep", "--dry-run")).stdout,
      /^pods: would free 2 leases, would keep 3 \(1 alive, 1 unknown, 1 unwatched\)/,
    );
    assert.deepEqual(node.tree("/var/lib/cni"), before);
    assert.ok((await addressOwners(node))["10.1.0.6"]);

    const { status, stdout } = await node.command("sweep");
    assert.equal(status, 0);
    assert.match(stdout, /freed +10\.1\.0\.3 +default\/dead .* is gone/);
    assert.match(stdout, /freed +10\.1\.0\.6 +default\/ghost .* the runtime does not list it/);
    assert.match(stdout, /kept +10\.1\.0\.4 +default\/unknown .* carries the address/);
    assert.deepEqual(Object.keys(network.leases()), ["10.1.0.2", "10.1.0.4", "10.1.0.5"]);
  },
);

test("sweep shows progress when it is long, and fails when a dead lease cannot be freed", options, async (t) => {
  const { node, network } = await mixedNode(t);
  node.write("/run/slow/flock", '#!/bin/sh\n[ "$2" = -n ] || /bin/sleep 3; exit 1\n', { mode: 0o755 });
  const { status, stdout, stderr } = await node.run(EXECUTABLE, ["sweep"], { env: { PATH: "/run/slow" } });
  assert.equal(status, 1);
  assert.match(stderr, /pods: still sweeping\.\.\./);
  assert.match(stdout, /kept +10\.1\.0\.3 .*cannot take host-local's lock/);
  assert.equal(Object.keys(network.leases()).length, 5);
});

test("sweep obeys the network's reclaim key", options, async (t) => {
  for (const reclaim of ["off", "dry-run"]) {
    const network = new TestNetwork(await bootNode(t), { ...rangeOf(2), reclaim });
    await deleteNetns(network.node, await network.addSandbox("dead"));
    assert.match((await network.node.command("sweep")).stderr, new RegExp(`nothing is freed in pods: .*"${reclaim}"`));
    assert.equal(Object.keys(network.leases()).length, 1);
  }
});

test("sweep --every goes on until SIGTERM", options, async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(2));
  const sweeper = await network.node.start(EXECUTABLE, ["sweep", "--every", "1"]);
  for (const name of ["first", "second"]) {
    await deleteNetns(network.node, await network.addSandbox(name));
    await until("the next sweep", () => network.node.list(network.folder).length === 2);
  }
  await sweeper.signal("SIGTERM");
  assert.equal((await sweeper.exited).status, 0);
});

test("release frees what nothing answers for, and says what is in the way of the rest", options, async (t) => {
  const { node, network, alive, dead, unknown, ghost } = await mixedNode(t);
  for (const [{ address }, obstacle] of [
    [alive, /it is alive/],
    [ghost, /it is a ghost/],
    [unknown, /carries the address/],
  ]) {
    const { status, stderr } = await node.command("release", address);
    assert.equal(status, 1);
    assert.match(stderr, obstacle);
    assert.match(stderr, /--force/);
  }
  assert.equal(Object.keys(network.leases()).length, 5);

  await node.sh("nsenter --net=/run/copy ip link delete eth0");
  node.write(`${network.folder}/10.1.0.9`, "cnitool-1\r\neth0");
  for (const subject of [dead.id.slice(0, 13), idOf("vm"), unknown.address, "cnitool-1"]) {
    assert.match((await node.command("release", subject)).stdout, /^released 10\.1\.0\.\d /);
  }
  assert.deepEqual(Object.keys(network.leases()), [alive.address, ghost.address]);
});

test("release --force removes the interface first", options, async (t) => {
  const { node, network, alive, unknown, ghost } = await mixedNode(t);
  await startProcessIn(node, alive);
  for (const { address } of [alive, unknown, ghost]) {
    assert.equal((await node.commandJson("release", address, "--force")).released[0].address, address);
    assert.equal(network.leases()[address], undefined);
  }
  assert.equal(await node.sh("ip -o link show type veth"), "");
  assert.match((await node.command("history", alive.address)).stdout, /release .* an operator released it by force/);
});

test("release refuses what is ambiguous or unknown, and takes any spelling of an address", options, async (t) => {
  const node = await bootNode(t);
  for (const name of ["one", "two"]) {
    await new TestNetwork(node, { name, subnet: "fd00::/64" }).add({ id: "vm", netns: "/dev/null" });
  }
  for (const [subject, message] of [
    ["fd00::2", /could mean .* in one or .* in two/],
    ["fd00::3", /no lease has/],
    ["vn", /did you mean vm\?/],
  ]) {
    const { status, stderr } = await node.command("release", subject);
    assert.equal(status, 1);
    assert.match(stderr, message);
  }
  assert.match(
    (await node.command("release", "FD00:0::0002/64", "--network", "two")).stdout,
    /^released fd00::2 .* in two\n$/,
  );
});

test("history tells who had an address, and why it was taken back", options, async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  const { node } = network;
  await deleteNetns(node, await network.addSandbox("old"));
  const heir = await network.addSandbox("heir");
  await network.call("ADD", await makeSandbox(node, "refused"));
  await network.del(heir);

  const eventsOf = async (...args) =>
    (await node.commandJson("history", ...args)).networks[0].events.map(({ event, pod }) => `${event} ${pod}`);
  assert.deepEqual(await eventsOf("10.1.0.2"), [
    "allocate default/old",
    "reclaim default/old",
    "allocate default/heir",
    "release default/heir",
  ]);
  for (const subject of ["heir", "default/heir", heir.id.slice(0, 13)]) {
    assert.deepEqual(await eventsOf(subject), ["allocate default/heir", "release default/heir"]);
  }
  const { stdout } = await node.command("history");
  assert.match(stdout, /\d{4}-\d\d-\d\dT[\d:]+Z +reclaim +10\.1\.0\.2 +default\/old .* is gone/);
  assert.match(stdout, /failure +- +default\/refused .* no IP addresses available/);
  assert.match((await node.command("history", "nobody")).stdout, /^No events for nobody/);
});
