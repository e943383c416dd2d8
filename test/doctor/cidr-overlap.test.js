import assert from "node:assert/strict";
import { test } from "node:test";
import {
  bridgeNode,
  clusterNode,
  doctor,
  K3S_CONFIG,
  lanNode,
  REAL,
  SUBNET_ENV,
  subnetEnv,
  MICROK8S_ARGS,
  nodeObject,
  withNodes,
} from "./layouts.js";

const CHECK = "cidr-overlap";
const suggested = ({ fix }) => /such as ([^,]+),/.exec(fix)[1];

test("pods on 192.168.0.0/16 hide the LAN, though this node's own subnet is clear of it", REAL, async (t) => {
  const node = await lanNode(t);
  node.write(SUBNET_ENV, subnetEnv("192.168.0.0/16", "192.168.1.1/24"));
  const finding = (await doctor(node)).has(CHECK, "fail", /pod CIDR 192\.168\.0\.0\/16 \(from \/run\/flannel/);
  for (const evidence of ["192.168.217.5/24 of eth0", "gateway 192.168.217.1", "resolver 192.168.217.2"]) {
    assert.ok(finding.message.includes(evidence), finding.message);
  }
  assert.match(suggested(finding), /\/16$/);
  (await doctor(node, ["--pod-cidr", suggested(finding)])).passes(CHECK);
});

test("from flags alone, in both families, each suggestion is free and is not another's", REAL, async (t) => {
  const node = await lanNode(t);
  await node.sh("ip route add 10.192.0.0/15 via 192.168.217.9; ip route add fd00:10::/48 via fd00:217::9");
  const report = await doctor(node, [
    "--pod-cidr",
    "192.168.0.0/16,fd00:217::/56",
    "--service-cidr",
    "192.168.128.0/20",
  ]);
  const [pods, pods6, services] = [
    /^the pod CIDR 192/,
    /^the pod CIDR fd00:217::\/56 .* fd00:217::5\/64 of eth0, .*the gateway fd00:217::1/,
    /^the service CIDR .* overlaps the pod CIDR 192\.168\.0\.0\/16 \(from --pod-cidr\)$/,
  ].map((pattern) => suggested(report.has(CHECK, "fail", pattern)));
  (await doctor(node, ["--pod-cidr", pods, "--pod-cidr", pods6, "--service-cidr", services])).passes(CHECK);
});

test(
  "routes in every table that is consulted count, and so do next hops, upstream resolvers and other nodes",
  REAL,
  async (t) => {
    const node = await lanNode(t);
    await node.sh(`
    ip route add 10.50.8.0/22 via 192.168.217.9 table 52
    ip route add fd00:50::/64 via fd00:217::9 table 52
    ip rule add not fwmark 7 lookup 52; ip -6 rule add lookup 52
    ip route add 172.30.0.0/16 nexthop via 192.168.217.9 nexthop via 10.51.0.1 dev eth0 onlink
    ip route add 0.0.0.0/1 via 192.168.217.9`);
    node.write("/run/systemd/resolve/resolv.conf", "\uFEFFnameserver 10.52.0.53\r\n");
    for (const [cidr, evidence] of [
      ["10.50.0.0/16", /route 10\.50\.8\.0\/22 via 192\.168\.217\.9 dev eth0 table 52$/],
      ["fd00:50::/48", /route fd00:50::\/64 .* table 52$/],
      ["10.51.0.0/16", /gateway 10\.51\.0\.1$/],
      ["10.52.0.0/16", /resolver 10\.52\.0\.53 in \/run\/systemd/],
      ["10.53.0.0/16", /10\.53\.0\.7 given as --node-ip$/],
    ]) {
      (await doctor(node, ["--pod-cidr", cidr, "--node-ip", "10.53.0.7"])).has(CHECK, "fail", evidence);
    }
    (await doctor(node, ["--pod-cidr", "10.54.0.0/16"])).passes(CHECK);
    (await doctor(node, ["--pod-cidr", "172.30.8.0/21"])).has(CHECK, "warn", /route 172\.30\.0\.0\/16/);
  },
);

test("under host-gw, flannel's routes are left out and others are not", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel", { backend: "host-gw" });
  const v6 = "FLANNEL_IPV6_NETWORK=fd00:244::/56\nFLANNEL_IPV6_SUBNET=fd00:244:0:1::1/64\n";
  node.write(SUBNET_ENV, subnetEnv("10.244.0.0/16", "10.244.1.1/24", v6));
  await node.sh("ip route add fd00:244:0:2::/64 via fd00:217::6");
  (await doctor(node, ["--pod-cidr", "10.244.0.0/16,fd00:244::/56"])).passes(CHECK);

  await node.sh("ip route add 10.244.3.0/24 via 192.168.217.1");
  assert.match(
    (await doctor(node)).has(CHECK, "warn", /overlaps the route 10\.244\.3\.0\/24 via \S+ dev eth0$/).fix,
    /--node-json/,
  );
  const router = {
    metadata: { name: "router" },
    spec: { podCIDR: "10.244.3.0/24" },
    status: { addresses: [{ address: "192.168.217.1" }] },
  };
  (await doctor(node, ["--node-json", "-"], { input: JSON.stringify(router) })).passes(CHECK);

  await node.sh("ip route add 10.244.64.0/20 via 192.168.217.9");
  (await doctor(node)).has(CHECK, "fail", /route 10\.244\.64\.0\/20/);
});

test("routes to other nodes' pods are no failure, whoever made them", REAL, async (t) => {
  const { node } = await clusterNode(t, "k3s");
  await node.sh(`
    ip link add wg0 type veth peer name far0; ip link set wg0 up; ip link set far0 up
    ip address add 10.42.1.0/32 dev wg0; ip route add 10.42.3.0/24 dev wg0
    ip route add 10.42.4.64/26 via 192.168.217.7 proto bgp
    ip route add blackhole 10.42.1.0/24 proto bird metric 9
    ip route add 10.42.64.0/20 via 192.168.217.9 table 7; ip rule add from 192.168.217.5 lookup 7
    ip route add 10.43.0.0/20 via 192.168.217.9 table 8; ip rule add fwmark 8 lookup 8`);
  assert.deepEqual((await doctor(node)).raised, []);

  await node.sh("ip route add 10.42.9.0/24 via 192.168.217.9; ip route add 10.42.0.0/16 dev wg0");
  const doubt = (await doctor(node)).has(CHECK, "warn", /route 10\.42\.0\.0\/16 dev wg0, the route 10\.42\.9\.0\/24/);
  assert.match(doubt.fix, /--node-json/);
  await node.sh("ip route delete 10.42.0.0/16");
  (await withNodes(node, [nodeObject("far", "10.42.9.0/24")])).passes(CHECK);

  await node.sh("ip rule add from 10.42.1.0/24 lookup 7; ip route add 10.42.1.128/25 via 192.168.217.9 proto bgp");
  (await doctor(node)).has(CHECK, "fail", /route 10\.42\.64\.0\/20 .* table 7, the route 10\.42\.1\.128\/25/);
});

test("a stock microk8s's pod CIDR is known from kube-proxy's args", REAL, async (t) => {
  const node = await lanNode(t);
  node.write("/var/snap/microk8s/current/var/lock/no-flanneld", "");
  node.write(`${MICROK8S_ARGS}/kube-proxy`, "--cluster-cidr=192.168.0.0/16\n");
  const finding = (await doctor(node)).has(CHECK, "fail", /--cluster-cidr in .*kube-proxy\) overlaps the address/);
  node.write(`${MICROK8S_ARGS}/kube-proxy`, `--cluster-cidr=${suggested(finding)}\n`);
  (await doctor(node)).passes(CHECK);
});

test("kube-proxy's addresses and the cluster's DNS are the service CIDR's own", REAL, async (t) => {
  const { node } = await clusterNode(t, "k3s");
  await node.sh("ip link add kube-ipvs0 type bridge; ip address add 10.43.0.1/32 dev kube-ipvs0");
  node.write("/etc/resolv.conf", "nameserver 10.43.0.10\n");
  (await doctor(node)).passes(CHECK);
  node.write("/etc/resolv.conf", "nameserver 10.43.0.53\n");
  assert.match(
    (await doctor(node)).has(CHECK, "warn", /the resolver 10\.43\.0\.53/).fix,
    /one of the cluster's Services/,
  );
});

test("k3s's CIDRs come from its config before it has ever run", REAL, async (t) => {
  const node = await lanNode(t);
  node.write(K3S_CONFIG, "cluster-cidr: 10.42.0.0/16\nservice-cidr: 192.168.208.0/20\n");
  node.write(`${K3S_CONFIG}.d/v6.yaml`, "cluster-cidr+: fd00:217::/56\n");
  const report = await doctor(node);
  report.has(CHECK, "ok", /pod CIDR 10\.42\.0\.0\/16/);
  report.has(CHECK, "fail", /pod CIDR fd00:217::\/56 \(from cluster-cidr in .*v6\.yaml/);
  report.has(CHECK, "fail", /service CIDR 192\.168\.208\.0\/20/);
});

test("a bridge network's own range is checked against Docker's bridge, not its own", REAL, async (t) => {
  const { node, addPod } = await bridgeNode(t, { subnet: "172.17.4.0/24" });
  await addPod("web");
  (await doctor(node)).passes(CHECK);
  await node.sh("ip link add docker0 type bridge; ip address add 172.17.0.1/16 dev docker0");
  (await doctor(node)).has(
    CHECK,
    "fail",
    /range 172\.17\.4\.0\/24 .* overlaps the address 172\.17\.0\.1\/16 of docker0$/,
  );
});
