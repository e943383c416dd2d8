import assert from "node:assert/strict";
import { test } from "node:test";
import { FAILS, toolsFirstOnPath, UBUNTU_IP } from "../scenarios/stage/node.js";
import { clusterNode, commandIn, doctor, K3S_CONFIG, lanNode, MICROK8S_ARGS, REAL, startNamed } from "./layouts.js";

const CHECK = "flannel-iface";

test("--iface takes a name or an address of either family, and the first that exists", REAL, async (t) => {
  const node = await lanNode(t);
  for (const value of ["eth0", "192.168.217.5", "FD00:217:0::5", "gone0,eth0"]) {
    (await doctor(node, ["--iface", value])).has(CHECK, "ok", /which is this node's eth0/);
  }
  const stale = (await doctor(node, ["--iface", "10.0.2.15"])).has(
    CHECK,
    "fail",
    /no interface has that address; the node has eth0 \(192\.168\.217\.5/,
  );
  assert.match(stale.fix, /such as eth0/);
  (await doctor(node, ["--iface", "ens3"])).has(CHECK, "fail", /no interface has that name/);
  (await doctor(node, ["--iface", "switch0"])).has(CHECK, "fail", /has no address/);
});

test("a public IP that no interface has fails on the LAN, and may be a NAT's elsewhere", REAL, async (t) => {
  const report = await doctor(await lanNode(t), ["--public-ip", "192.168.217.5,192.168.217.77,203.0.113.9"]);
  report.has(CHECK, "ok", /"192\.168\.217\.5"/);
  report.has(CHECK, "fail", /"192\.168\.217\.77"/);
  assert.match(report.has(CHECK, "warn", /"203\.0\.113\.9"/).fix, /NAT/);
});

test("a running flanneld's flags and environment are read", REAL, async (t) => {
  const node = await lanNode(t);
  for (const [args, env, status, pattern] of [
    [
      ["--ip-masq", "--iface=10.0.2.15"],
      {},
      "fail",
      /--iface in the running flanneld \(process \d+\) is "10\.0\.2\.15"/,
    ],
    [["-iface", "ens3"], {}, "fail", /"ens3"/],
    [[], { FLANNELD_IFACE: "ens4" }, "fail", /"ens4"/],
    [["--iface=eth0"], { FLANNELD_IFACE: "ens4" }, "ok", /"eth0"/],
    [["--iface=ens3", "--iface-regex=eth.*"], {}, "warn", /"ens3"/],
    [["--public-ipv6=fd00:217::77"], {}, "fail", /"fd00:217::77"/],
  ]) {
    const flanneld = await startNamed(node, "flanneld", args, env);
    (await doctor(node)).has(CHECK, status, pattern);
    await flanneld.kill();
  }
});

test("microk8s's args are read, unless it runs Calico", REAL, async (t) => {
  const node = await lanNode(t);
  node.write(`${MICROK8S_ARGS}/flanneld`, "--iface=10.0.2.15\n--public-ip=${MY_ADDRESS}\n");
  const report = await doctor(node);
  assert.match(
    report.has(CHECK, "fail", /args\/flanneld is "10\.0\.2\.15"/).fix,
    /snap restart microk8s\.daemon-flanneld/,
  );
  report.has(CHECK, "skipped", /only known at start/);
  node.write("/var/snap/microk8s/current/var/lock/no-flanneld", "");
  assert.deepEqual((await doctor(node)).raised, []);
});

test("k3s's flannel-iface is read from config.yaml, its drop-ins and its unit", REAL, async (t) => {
  const node = await lanNode(t);
  node.write(K3S_CONFIG, "flannel-iface: 192.168.217.5\n");
  (await doctor(node)).has(CHECK, "fail", /config\.yaml is "192\.168\.217\.5", but k3s takes only an interface's name/);
  node.write(`${K3S_CONFIG}.d/10-net.yaml`, "flannel-iface: eth0\n");
  (await doctor(node)).passes(CHECK);
  node.write(
    "/etc/systemd/system/k3s-agent.service",
    "[Service]\nExecStart=/usr/local/bin/k3s agent '--flannel-iface' 'ens3'\n",
  );
  assert.match(
    (await doctor(node)).has(CHECK, "fail", /k3s-agent\.service is "ens3"/).fix,
    /systemctl restart k3s-agent/,
  );
});

test("a VXLAN device bound to an address that is gone fails, in both families", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  await node.sh(`
    ip link add flannel-v6.1 up type vxlan id 1 local fd00:217::5 dev eth0 dstport 8472
    ip address add fd00:244:0:1::/128 dev flannel-v6.1`);
  (await doctor(node)).passes(CHECK);
  await node.sh("ip address flush dev eth0 scope global; ip address add 192.168.217.50/24 dev eth0");
  const report = await doctor(node);
  await node.sh(commandIn(report.has(CHECK, "fail", /flannel\.1 sends from 192\.168\.217\.5, which no interface has/)));
  await node.sh(commandIn(report.has(CHECK, "fail", /flannel-v6\.1 sends from fd00:217::5,/)));
  assert.deepEqual((await doctor(node)).raised, []);
});

test("kube-flannel's VXLAN device is missed while flanneld is not running", REAL, async (t) => {
  const { node, startFlanneld } = await clusterNode(t, "kube-flannel");
  const netConf = { Network: "10.244.0.0/16", Backend: { Type: "vxlan" } };
  node.write("/var/lib/kubelet/pods/1234/volumes/kubernetes.io~configmap/flannel-cfg/net-conf.json", netConf);
  await node.sh("ip link delete flannel.1");
  assert.match((await doctor(node)).has(CHECK, "fail", /flannel\.1 is missing/).fix, /deleting its pod/);
  await startFlanneld();
  assert.deepEqual((await doctor(node)).raised, []);
});

test(
  "a VXLAN device that is down, has no address or is missing fails, until flanneld makes it anew",
  REAL,
  async (t) => {
    const { node, startFlanneld } = await clusterNode(t, "k3s");
    await node.sh("ip link set flannel.1 down");
    (await doctor(node)).has(CHECK, "fail", /flannel\.1 is down, so/);
    await node.sh("ip link set flannel.1 up; ip address flush dev flannel.1");
    await node.sh(commandIn((await doctor(node)).has(CHECK, "fail", /flannel\.1 has no address/)));
    assert.match((await doctor(node)).has(CHECK, "fail", /flannel\.1 is missing/).fix, /systemctl restart k3s/);
    await startFlanneld();
    assert.deepEqual((await doctor(node)).raised, []);

    await node.sh("ip link set flannel.1 down");
    node.write("/var/lib/rancher/k3s/agent/etc/flannel/net-conf.json", {
      network: "10.42.0.0/16",
      backend: { type: "host-gw" },
    });
    await node.sh(commandIn((await doctor(node)).has(CHECK, "warn", /flannel\.1 is down/)));
    assert.deepEqual((await doctor(node)).raised, []);
  },
);

for (const [fault, ip] of Object.entries(UBUNTU_IP)) {
  test(`with an ip that ${fault}, the faults of the node's links are still found`, REAL, async (t) => {
    const { node, addPod } = await clusterNode(t, "kube-flannel");
    const env = toolsFirstOnPath(node, "/run/ubuntu", { ip });
    await addPod("web");
    await node.sh("ip address flush dev cni0; ip address add 10.244.77.1/24 dev cni0; ip link set flannel.1 down");
    const report = await doctor(node, [], { env });
    report.has("bridge-address", "fail", /10\.244\.77\.1/);
    report.has(CHECK, "fail", /flannel\.1 is down/);

    await node.sh("ip address flush dev eth0 scope global; ip address add 192.168.217.50/24 dev eth0");
    const moved = await doctor(node, [], { env });
    if (fault.startsWith("crashes")) {
      moved.has(CHECK, "warn", /flannel\.1 sends from is not known: ip failed: it ended with SIGSEGV/);
    } else moved.has(CHECK, "fail", /flannel\.1 sends from 192\.168\.217\.5/);
  });
}

test("a check that a broken tool keeps from running is a warning that names the tool", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "kube-flannel");
  await addPod("web");
  const report = await doctor(node, [], { env: toolsFirstOnPath(node, "/run/broken", { ip: FAILS }) });
  for (const check of [CHECK, "wiring", "bridge-address", "duplicates", "leaks"]) {
    report.has(check, "warn", /ip failed: out of order/);
  }
});
