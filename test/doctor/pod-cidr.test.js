// The checks pod-cidr and bridge-address.
import assert from "node:assert/strict";
import { test } from "node:test";
import { makeSandbox } from "../testbed/network.js";
import {
  bridgeNode,
  clusterNode,
  commandIn,
  doctor,
  K3S_CONFIG,
  lanNode,
  MICROK8S_ARGS,
  nodeObject,
  REAL,
  SUBNET_ENV,
  subnetEnv,
  withNodes,
} from "./layouts.js";

const CHECK = "pod-cidr";

test("a missing, empty or broken subnet.env is a node with no subnet", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  for (const [text, pattern] of [
    ["", /subnet\.env has no FLANNEL_NETWORK/],
    [subnetEnv("10.244.0.0/16", "10.244.1.1"), /subnet\.env, line 2: FLANNEL_SUBNET has "10\.244\.1\.1"/],
    [subnetEnv("10.244.0.0/16", "10.244.1.1/24", "FLANNEL_IPV6_NETWORK=fd00:244::/56\n"), /no IPv6 subnet/],
  ]) {
    node.write(SUBNET_ENV, text);
    (await doctor(node)).has(CHECK, "fail", pattern);
  }
  await node.sh('rm "$1"', SUBNET_ENV);
  const report = await doctor(node);
  assert.match(report.has(CHECK, "fail", /subnet\.env does not exist/).fix, /spec\.podCIDR/);
  report.has("bridge-address", "skipped", /not known/);
});

test("the fix for a missing subnet.env names what stops flanneld", REAL, async (t) => {
  const { node, subnetEnv: file } = await clusterNode(t, "microk8s");
  const fix = async () => (await doctor(node)).has(CHECK, "fail", /subnet\.env does not exist/).fix;
  await node.sh('rm "$1"; mount -t tmpfs tmpfs /proc/sys/net', file);
  assert.match(await fix(), /modprobe br_netfilter/);
  await node.sh("mkdir /proc/sys/net/bridge; echo 1 > /proc/sys/net/bridge/bridge-nf-call-iptables");
  assert.doesNotMatch(await fix(), /br_netfilter/);
  node.write(`${MICROK8S_ARGS}/flannel-network-mgr-config`, { Network: "10.1.0.0/16", EnableIPv6: true });
  assert.match(await fix(), /mgr-config has no "IPv6Network"/);
});

test("a subnet outside the cluster's, or equal to it, fails", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  const v6 = (subnet) => `FLANNEL_IPV6_NETWORK=fd00:244::/56\nFLANNEL_IPV6_SUBNET=${subnet}\n`;
  for (const [text, pattern] of [
    [subnetEnv("10.244.0.0/16", "10.245.1.1/24"), /10\.245\.1\.0\/24 .* is outside the cluster's 10\.244\.0\.0\/16/],
    [subnetEnv("10.245.0.0/16", "10.245.1.1/24"), /outside the cluster's 10\.244\.0\.0\/16 \(from --cluster-cidr in/],
    [subnetEnv("10.244.0.0/16", "10.244.0.1/16"), /takes up all of the cluster's/],
    [subnetEnv("10.244.0.0/16", "10.244.1.1/24", v6("fd00:245::1/64")), /fd00:245::\/64 .* is outside/],
  ]) {
    node.write(SUBNET_ENV, text);
    (await doctor(node)).has(CHECK, "fail", pattern);
  }
  node.write(SUBNET_ENV, subnetEnv("10.9.0.0/16,10.244.0.0/16", "10.244.1.1/24", v6("fd00:244::1/64")));
  (await doctor(node)).passes(CHECK);
  (await doctor(node, ["--pod-cidr", "10.7.0.0/16"])).has(CHECK, "fail", /outside .* \(from --pod-cidr\)/);
});

test("a new subnet strands the living pods and the bridge, and the fix lets pods start", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "kube-flannel");
  await addPod("web");
  node.write(SUBNET_ENV, subnetEnv("10.244.0.0/16", "10.244.7.1/24"));
  const { error } = await addPod("refused");
  assert.match(error.msg, /already has an IP address different from 10\.244\.7\.1\/24/);
  const report = await doctor(node);
  report.has(
    CHECK,
    "fail",
    /1 living lease outside its current subnet 10\.244\.7\.0\/24: 10\.244\.1\.2 \(default\/web\)/,
  );
  const bridge = report.has(
    "bridge-address",
    "fail",
    /cni0 has 10\.244\.1\.1\/24, .* different from 10\.244\.7\.1\/24.*default\/web/,
  );
  await node.sh(commandIn(bridge));
  assert.match((await addPod("new")).address, /^10\.244\.7\./);
  (await doctor(node)).passes("bridge-address");
});

test("k3s's forceAddress makes a stale bridge a warning", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "k3s");
  await addPod("web");
  node.write(SUBNET_ENV, subnetEnv("10.42.0.0/16", "10.42.7.1/24"));
  (await doctor(node)).has("bridge-address", "warn", /New pods can still start\. 1 pod has the old subnet/);
  assert.equal((await addPod("new")).status, 0);
});

for (const [stale, status] of [
  ["fd00:1::9/64", "fail"],
  ["fd00:2::1/64", "warn"],
]) {
  test(`${stale} on the bridge of fd00:1::/64 is a ${status}, as the bridge plugin has it`, REAL, async (t) => {
    const { node, network } = await bridgeNode(t, { subnet: "fd00:1::/64" });
    await node.sh('ip link add cni0 type bridge; ip link set cni0 up; ip address add "$1" dev cni0 nodad', stale);
    (await doctor(node)).has("bridge-address", status, /gateway is now fd00:1::1\/64/);
    assert.equal((await network.call("ADD", await makeSandbox(node, "web"))).status, status === "fail" ? 1 : 0);
  });
}

test("a losing config that also names cni0 is left out", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "kube-flannel");
  await addPod("web");
  const ipam = { type: "host-local", subnet: "10.85.0.0/16" };
  node.write("/etc/cni/net.d/100-crio.conf", { name: "crio", type: "bridge", bridge: "cni0", isGateway: true, ipam });
  assert.deepEqual((await doctor(node)).raised, []);
});

test("--node-json finds each fault of the Node objects, with no cluster on this node", REAL, async (t) => {
  const node = await lanNode(t);
  const items = [
    nodeObject("fine", "10.244.0.0/24", { podCIDRs: ["10.244.0.0/24", "fd00:244::/64"] }),
    nodeObject("new-1"),
    nodeObject("new-2"),
    nodeObject("torn", "10.244.1.0/24", { podCIDRs: ["10.244.2.0/24"] }),
    nodeObject("wide", "10.244.4.0/22"),
    nodeObject("narrow", "10.244.4.0/24"),
    nodeObject("later", "10.244.6.0/24", { podCIDRs: ["10.244.6.0/24", "fd00:244::/64"] }),
    nodeObject("stray", "10.9.0.0/24"),
  ];
  const report = await withNodes(node, items, ["--pod-cidr", "10.244.0.0/16"]);
  assert.match(
    report.has(CHECK, "fail", /^2 nodes have no spec\.podCIDR: new-1, new-2$/).fix,
    /is set to give them out/,
  );
  report.has(CHECK, "fail", /torn has the podCIDR 10\.244\.1\.0\/24, but its podCIDRs are 10\.244\.2\.0\/24/);
  report.has(CHECK, "fail", /wide .* and narrow .* overlap/);
  report.has(CHECK, "fail", /wide .* and later .* overlap/);
  report.has(CHECK, "fail", /fine \(fd00:244::\/64\) and later .* overlap/);
  report.has(CHECK, "fail", /outside the cluster's 10\.244\.0\.0\/16: stray/);
  assert.equal(report.raised.length, 6);

  const usedUp = await withNodes(
    node,
    [nodeObject("first", "10.244.0.0/24"), nodeObject("new")],
    ["--pod-cidr", "10.244.0.0/24"],
  );
  assert.match(usedUp.has(CHECK, "fail", /no spec\.podCIDR/).fix, /other nodes have all of 10\.244\.0\.0\/24/);
});

test("this node is found by name or by address, and compared with subnet.env", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  const other = nodeObject("node-b", "10.244.2.0/24", { address: "192.168.217.6" });
  assert.deepEqual((await withNodes(node, [other, nodeObject("node-a", "10.244.1.0/24")])).raised, []);
  for (const own of [
    nodeObject("node-a", "10.244.9.0/24"),
    nodeObject("alias", "10.244.9.0/24", { address: "192.168.217.5" }),
  ]) {
    (await withNodes(node, [other, own])).has(
      CHECK,
      "fail",
      /podCIDR 10\.244\.9\.0\/24, but .*subnet\.env has 10\.244\.1\.0\/24/,
    );
  }
  (await withNodes(node, [other])).has(CHECK, "skipped", /no node in the list has this node's name or address/);
});

test("a node that lacks one of the cluster's families fails", REAL, async (t) => {
  const { node } = await clusterNode(t, "k3s");
  node.write(`${K3S_CONFIG}.d/dual.yaml`, "cluster-cidr: 10.42.0.0/16,fd00:42::/56\n");
  const report = await withNodes(node, [nodeObject("node-a", "10.42.1.0/24")]);
  report.has(CHECK, "fail", /node-a has the podCIDR 10\.42\.1\.0\/24, and none from the cluster's fd00:42::\/56/);
});

test("without flannel, ranges that disagree with the node's podCIDRs are a warning", REAL, async (t) => {
  const { node } = await bridgeNode(t, { subnet: "10.88.0.0/25" });
  const withCidrs = (...podCIDRs) => withNodes(node, [nodeObject("node-a", podCIDRs[0], { podCIDRs })]);
  assert.deepEqual((await withCidrs("10.88.0.0/24")).raised, []);
  (await withCidrs("10.244.0.0/24")).has(CHECK, "warn", /podCIDR 10\.244\.0\.0\/24, but .* has 10\.88\.0\.0\/25/);
  (await withCidrs("10.88.0.0/24", "fd00:88::/64")).has(CHECK, "warn", /fd00:88::\/64, but .* has 10\.88\.0\.0\/25$/);
});

test("microk8s's nodes need no podCIDR", REAL, async (t) => {
  const { node } = await clusterNode(t, "microk8s");
  assert.deepEqual((await withNodes(node, [nodeObject("node-a")])).raised, []);
});

test("the fix for a node with no podCIDR names only the flags that are not set", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  const manifest = "/etc/kubernetes/manifests/kube-controller-manager.yaml";
  const fix = async () => (await withNodes(node, [nodeObject("node-a")])).has(CHECK, "fail", /no spec\.podCIDR/).fix;
  assert.match(await fix(), /^Start kube-controller-manager with --allocate-node-cidrs=true\. /);
  node.write(manifest, `${node.read(manifest)}    - --allocate-node-cidrs=true\n`);
  assert.doesNotMatch(await fix(), /--allocate-node-cidrs|--cluster-cidr/);
});
