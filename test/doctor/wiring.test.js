// The checks wiring and ranges.
import assert from "node:assert/strict";
import { test } from "node:test";
import { answersPing } from "../containerd/flannel-node.js";
import { deleteNetns, makeSandbox, TestNetwork } from "../testbed/network.js";
import {
  bridgeNode,
  clusterNode,
  doctor,
  follow,
  lanNode,
  REAL,
  standInFor,
  SUBNET_ENV,
  subnetEnv,
} from "./layouts.js";

test("two networks on one bridge are both named, and the fix lets pods start", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "kube-flannel");
  const podman = new TestNetwork(node, { name: "podman", via: "bridge", subnet: "10.88.0.0/16" });
  const write = (extra) => node.write("/etc/cni/net.d/87-podman.conf", podman.config({ extra }));
  write();
  const box = await podman.addSandbox("box");
  const refused = await addPod("refused");
  assert.match(refused.error.msg, /already has an IP address/);
  await deleteNetns(node, refused);
  const report = await doctor(node);
  const finding = report.has("wiring", "fail", /bridge cni0.*10-flannel\.conflist.* podman .*87-podman\.conf/);
  report.passes("bridge-address");
  write({ bridge: "podman0" });
  await podman.del(box);
  await follow(node, finding);
  await podman.add(box, { extra: { bridge: "podman0" } });
  assert.equal((await addPod("web")).status, 0);
  assert.deepEqual(
    (await doctor(node)).raised.filter(({ check }) => check !== "leaks"),
    [],
  );
});

for (const type of ["host-local", "host-local-gc"]) {
  test(`pods of ${type} that are off their bridge are named, and the fix connects them`, REAL, async (t) => {
    const { node, addPod } = await bridgeNode(t, { subnet: "10.9.0.0/24" }, type);
    const web = await addPod("web");
    await node.sh("ip link delete cni0");
    assert.match((await doctor(node)).has("wiring", "fail", /default\/web/).fix, /^Delete those pods/);
    await addPod("db");
    const finding = (await doctor(node)).has(
      "wiring",
      "fail",
      /^1 running pod is cut off.* 10\.9\.0\.2 \(default\/web\)/,
    );
    (await follow(node, finding)).passes("wiring");
    await node.sh("ip link set cni0 down");
    (await follow(node, (await doctor(node)).has("wiring", "fail", /cni0 is down/))).passes("wiring");
    assert.ok(await answersPing(node, web.address));
  });
}

test("a bridge that a failed first pod left with no MAC is named", REAL, async (t) => {
  const { node, network, addPod } = await bridgeNode(t, { subnet: "10.9.0.0/24" });
  const first = await makeSandbox(node, "first");
  assert.equal((await network.call("ADD", first, { ipam: { reclaim: "maybe" } })).status, 1);
  await network.del(first);
  (await follow(node, (await doctor(node)).has("wiring", "warn", /cni0 has no port and no MAC/))).passes("wiring");
  await addPod("web");
});

test("a bridge that is none, and a master that is missing or down, fail", REAL, async (t) => {
  const { node, network } = await bridgeNode(t, { subnet: "10.9.0.0/24" });
  await node.sh("ip link add cni0 type veth peer name other0");
  const report = await doctor(node, ["--try"]);
  report.has("try", "fail", /not a bridge/);
  assert.deepEqual((await follow(node, report.has("wiring", "fail", /cni0 .* is no bridge/), ["--try"])).raised, []);

  const plugins = [network.config({ extra: { type: "macvlan", master: "ens3" } })];
  node.write("/etc/cni/net.d/10-pods.conflist", { name: "pods", cniVersion: "1.0.0", plugins });
  (await doctor(node)).has("wiring", "fail", /master "ens3", but no interface has that name.* the node has eth0/);
  await node.sh("ip link property add dev eth0 altname ens3; ip link set eth0 down");
  const down = (await doctor(node)).has("wiring", "fail", /master "ens3", which is down/);
  assert.deepEqual((await follow(node, down, ["--try"])).raised, []);
});

test("no range, an empty subnet, a range's outer ends and IPv6 switched off are each named", REAL, async (t) => {
  const { node, network } = await bridgeNode(t, {});
  const configure = (ipam, extra) => {
    node.write("/etc/cni/net.d/10-pods.conflist", { name: "pods", plugins: [network.config({ ipam, extra })] });
    return doctor(node);
  };
  (await configure({})).has("ranges", "fail", /no subnet and no ranges/);
  assert.deepEqual((await configure({}, { capabilities: { ipRanges: true } })).raised, []);
  (await doctor(node, ["--try"])).has("try", "skipped", /leaves its ranges to the runtime/);
  (await configure({ subnet: "" })).has("install", "fail", /ipam\.subnet: invalid CIDR address: ""/);

  const whole = { subnet: "10.9.0.0/24", rangeStart: "10.9.0.0", rangeEnd: "10.9.0.255" };
  const { fix } = (await configure(whole)).has(
    "ranges",
    "warn",
    /network address 10\.9\.0\.0 and the broadcast address/,
  );
  const edits = Object.fromEntries(Array.from(fix.matchAll(/"(\w+)" to "([^"]+)"/g), ([, key, value]) => [key, value]));
  assert.deepEqual((await configure({ ...whole, ...edits })).raised, []);

  const ipam = { ranges: [[{ subnet: "10.9.0.0/24" }], [{ subnet: "fd00:9::/64" }]] };
  await node.sh("echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6");
  const off = (await configure(ipam)).has("ranges", "fail", /fd00:9::\/64, but IPv6 is off/);
  assert.equal((await network.call("ADD", await makeSandbox(node, "refused"), { ipam })).status, 1);
  node.write("/opt/tools/sysctl", '#!/bin/sh\nexec busybox sysctl "$@"\n', { mode: 0o755 });
  (await follow(node, off)).passes("ranges");
  await network.addSandbox("web", { ipam });
});

test("a plugin that fills in the range itself, as Antrea's does, passes", REAL, async (t) => {
  const node = await lanNode(t);
  const plugins = [{ type: "antrea", ipam: { type: "host-local" } }];
  node.write("/etc/cni/net.d/10-antrea.conflist", { name: "antrea", cniVersion: "0.3.0", plugins });
  await standInFor(node, "antrea");
  await node.command("install", "--as-host-local");
  assert.deepEqual((await doctor(node, ["--try"])).raised, []);
});

test("a VPN that takes the pods' traffic fails, and a throw route or the fix mends it", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "kube-flannel");
  const { address } = await addPod("web");
  await node.sh(`
    ip link add vpn0 type veth peer name vpn1; ip link set vpn0 up; ip link set vpn1 up
    ip route add default dev vpn0 table 52; ip rule add lookup 52 pref 5270`);
  assert.ok(!(await answersPing(node, address)));
  const report = await doctor(node, ["--try"]);
  const finding = report.has("wiring", "fail", /no route to 10\.244\.1\.2 \(default\/web\).* dev vpn0 table 52/);
  report.has("try", "fail", /no route to a new pod's 10\.244\.1\.3.* table 52/);

  await node.sh("ip route add throw 10.244.0.0/16 table 52");
  assert.deepEqual((await doctor(node, ["--try"])).raised, []);
  await node.sh("ip route delete throw 10.244.0.0/16 table 52");
  assert.deepEqual((await follow(node, finding, ["--try"])).raised, []);
  assert.ok(await answersPing(node, address));
});

test("a lost route to the pods fails, on a bridge and with ptp", REAL, async (t) => {
  const { node, network, addPod } = await bridgeNode(t, { subnet: "10.9.0.0/24" });
  const web = await addPod("web");
  await node.sh("ip route delete 10.9.0.0/24");
  const lost = (await doctor(node)).has("wiring", "fail", /no route to 10\.9\.0\.2 .* via 192\.168\.217\.1/);
  assert.deepEqual((await follow(node, lost)).raised, []);
  assert.ok(await answersPing(node, web.address));

  await network.del(web);
  await node.sh("ip link delete cni0");
  const extra = { type: "ptp" };
  node.write("/etc/cni/net.d/10-pods.conflist", { name: "pods", plugins: [network.config({ extra })] });
  const db = await network.addSandbox("db", { extra });
  (await doctor(node)).passes("wiring");
  await node.sh('ip route delete "$1"', db.address);
  (await doctor(node)).has("wiring", "fail", /no route to .*default\/db/);
});

test("forwarding that is off fails once a pod runs", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "kube-flannel");
  const turnOff = () => node.sh("echo 0 > /proc/sys/net/ipv4/ip_forward");
  await turnOff();
  assert.deepEqual((await doctor(node)).raised, [], "the first pod turns it on");
  await addPod("web");
  await turnOff();
  node.write("/opt/tools/sysctl", '#!/bin/sh\nexec busybox sysctl "$@"\n', { mode: 0o755 });
  assert.deepEqual((await follow(node, (await doctor(node)).has("wiring", "fail", /forwarding is off/))).raised, []);
});

test("a Canal node passes, and its range comes from subnet.env", REAL, async (t) => {
  const node = await lanNode(t);
  const canal = (type) => ({
    name: "canal",
    plugins: [{ type: "calico", ipam: { type, ranges: [[{ subnet: "usePodCidr" }]] } }],
  });
  node.write("/etc/cni/net.d/10-canal.conflist", canal("host-local"));
  await standInFor(node, "calico");
  node.write(SUBNET_ENV, subnetEnv("10.42.0.0/16", "10.42.3.1/30"));
  const report = await doctor(node, ["--try"]);
  assert.deepEqual(report.raised, [report.has("install", "warn", /its IPAM is host-local/)]);
  assert.match(report.raised[0].fix, /install --as-host-local/);
  report.has("try", "skipped", /only pods that the API server knows/);

  await new TestNetwork(node, { name: "canal", subnet: "10.42.3.0/30" }).addSandbox("web", {
    type: "host-local",
    cached: true,
  });
  (await doctor(node)).has("capacity", "fail", /10\.42\.3\.1-10\.42\.3\.2 is full/);
  node.write("/etc/cni/net.d/10-canal.conflist", canal("host-local-gc"));
  (await doctor(node)).has("install", "fail", /invalid CIDR address: "usePodCidr"/);
});
