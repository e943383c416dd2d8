// Files that people edit read the same however they were saved, or get a message with the file, line and cause.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  clusterNode,
  doctor,
  follow,
  K3S_CONFIG,
  kubeVipPod,
  MICROK8S_ARGS,
  nodeObject,
  REAL,
  SUBNET_ENV,
  subnetEnv,
} from "./layouts.js";

const NODES = "/run/nodes.json";
const ARGS = ["--node-json", NODES];
const nodeList = JSON.stringify({ items: [nodeObject("node-a", "10.42.1.0/24"), nodeObject("new")] }, null, 2);
const saved = (text) => `\uFEFF\n${text.replaceAll("\n", "  \n\n")}`.replaceAll("\n", "\r\n");

/** Each file has a fault, or a finding that shows it was read. */
const FILES = [
  ...[K3S_CONFIG, `${K3S_CONFIG}.d/50-net.yaml`].map((file) => ({
    file,
    plain: "flannel-iface: ens3\nservice-cidr: 192.168.0.0/16\n",
    quoted: `---\n"flannel-iface": 'ens3' # the LAN\nservice-cidr: ["192.168.0.0/16"]\n`,
    shows: ["flannel-iface", "fail", /"ens3"/],
    broken: ["token: secret\n\tflannel-iface: ens3\n", "flannel-iface", "fail"],
  })),
  {
    file: `${MICROK8S_ARGS}/flanneld`,
    plain: "--iface=10.0.2.15\n--ip-masq=true\n",
    quoted: `# --iface=eth0, and it's old\n--ip-masq=true --iface "10.0.2.15"`,
    shows: ["flannel-iface", "fail", /"10\.0\.2\.15"/],
    broken: ['--ip-masq=true\n--iface="eth0\n', "flannel-iface", "fail"],
  },
  {
    file: "/etc/kubernetes/manifests/kube-vip.yaml",
    plain: kubeVipPod("192.168.217.5"),
    quoted: `---\n${kubeVipPod("'192.168.217.5'").replace('"6443"', "6443")}---\n`,
    shows: ["vip-conflict", "fail", /primary address/],
    broken: ["name: kube-vip\n\tspec: 1\n", "vip-conflict", "warn"],
  },
];

for (const { file, plain, quoted, shows, broken } of FILES) {
  test(`${file} reads the same with CRLF, a BOM, quotes and blank lines`, REAL, async (t) => {
    const { node } = await clusterNode(t, "k3s");
    node.write(file, plain);
    const expected = await doctor(node);
    expected.has(...shows);
    for (const text of [saved(plain), saved(quoted)]) {
      node.write(file, text);
      assert.deepEqual((await doctor(node)).findings, expected.findings);
    }
    const [text, check, status] = broken;
    node.write(file, text);
    const report = await doctor(node);
    report.has(check, status, new RegExp(`${file}, line [12]: \\S`));
    assert.doesNotMatch(JSON.stringify(report.findings), /secret/);
    node.write(file, Buffer.from(`\uFEFF${plain}`, "utf16le"));
    (await doctor(node)).has(check, status, /save it as UTF-8/);
  });
}

test("a setting that its program refuses is one warning, and one that the shell fills in is none", REAL, async (t) => {
  const { node } = await clusterNode(t, "microk8s");
  for (const [name, text, pattern] of [
    ["kubelet", "--node-ip=192.168.217.5/24\n", /kubelet has "192\.168\.217\.5\/24", which is not an address/],
    ["kube-apiserver", "--service-cluster-ip-range=10.152.183.0\n", /which is not a CIDR/],
    ["flannel-network-mgr-config", '{\n"Network": "10.1.0.0/16",\n}', /mgr-config, line 3: it is not valid JSON/],
    ["flannel-network-mgr-config", '{"Backend": {"Type": "vxlan "}}', /mgr-config: Backend\.Type is "vxlan "/],
  ]) {
    node.write(`${MICROK8S_ARGS}/${name}`, text);
    const { raised } = await doctor(node);
    assert.deepEqual(
      raised.map(({ status, message }) => [status, pattern.test(message)]),
      [["warn", true]],
    );
    await node.sh('rm "$1"', `${MICROK8S_ARGS}/${name}`);
  }
  node.write(`${MICROK8S_ARGS}/kubelet`, "--node-ip=${MY_ADDRESS}\n");
  assert.deepEqual((await doctor(node)).raised, []);
});

test("doctor fails a subnet.env exactly when flannel's plugin refuses it", REAL, async (t) => {
  const { node, addPod, startFlanneld } = await clusterNode(t, "kube-flannel");
  const good = subnetEnv("10.244.0.0/16", "10.244.1.1/24");
  for (const [index, [text, pattern]] of [
    [`# by hand\n\n${good}OTHER thing\n`.replaceAll("\n", "\r\n")],
    [good.trimEnd()],
    [`\uFEFF${good}`, /line 1: a byte order mark hides FLANNEL_NETWORK/],
    [good.replace("/24", "/24 "), /line 2: FLANNEL_SUBNET has "10\.244\.1\.1\/24 ", .* no quotes, spaces or comments/],
    [good.replace("1450", '"1450"'), /line 3: FLANNEL_MTU has .* not a number/],
    [good.replace("FLANNEL_SUBNET", "export FLANNEL_SUBNET"), /line 2: flannel does not see FLANNEL_SUBNET/],
    [good.replace("FLANNEL_IPMASQ=true\n", ""), /subnet\.env has no FLANNEL_IPMASQ/],
  ].entries()) {
    node.write(SUBNET_ENV, text);
    assert.equal((await addPod(`pod-${index}`)).status, pattern ? 1 : 0, text);
    const report = await doctor(node);
    if (pattern) assert.match(report.has("pod-cidr", "fail", pattern).fix, /restart flanneld/);
    else assert.deepEqual(report.raised, []);
  }
  await startFlanneld();
  assert.deepEqual((await doctor(node)).raised, []);
});

test("a conflist is read as containerd and the plugins read it", REAL, async (t) => {
  const { node, conflist } = await clusterNode(t, "kube-flannel");
  const { findings } = await doctor(node);
  const plain = node.read(conflist);
  node.write(conflist, saved(plain).replace('"ipam"', '"IPAM"').replace('"type"', '"Type"'));
  const mark = (await doctor(node)).has("install", "fail", /10-flannel\.conflist, line 1: .*byte order mark/);
  assert.deepEqual((await follow(node, mark)).findings, findings);
  for (const [text, pattern] of [
    ['{\n  "name": "cbr0",\n  "plugins": [],\n}\n', /10-flannel\.conflist, line 4: it is not valid JSON/],
    [{ name: "cbr0", type: "flannel" }, /it has no "plugins"/],
    [{ name: "cbr0", plugins: [] }, /no plugin that connects a pod/],
    [{ name: "cbr0", plugins: [{ type: "flannel", delegate: { ipam: {} } }] }, /"ipam" inside "delegate"/],
  ]) {
    node.write(conflist, text);
    (await doctor(node)).has("install", "fail", pattern);
  }
  node.write(conflist, plain);
  node.write("/etc/cni/net.d/05-copy.conf", plain);
  (await doctor(node)).has("install", "fail", /05-copy\.conf: it has "plugins"/);
});

test(
  "--node-json reads the same from a file, a pipe and Windows, and refuses what is no list of nodes",
  REAL,
  async (t) => {
    const { node } = await clusterNode(t, "k3s");
    node.write(NODES, nodeList);
    const expected = await doctor(node, ARGS);
    expected.has("pod-cidr", "fail", /no spec\.podCIDR: new/);
    node.write(NODES, saved(nodeList));
    assert.deepEqual((await doctor(node, ARGS)).findings, expected.findings);
    assert.deepEqual(
      (await doctor(node, ["--node-json", "-"], { input: saved(nodeList) })).findings,
      expected.findings,
    );
    const wrap = ["bash", "-c", `exec "$@" <(cat ${NODES})`, "bash"];
    assert.deepEqual((await doctor(node, ["--node-json"], { wrap })).findings, expected.findings);

    for (const [text, pattern] of [
      ["", /nodes\.json: it is empty/],
      ["NAME STATUS\nnode-a Ready\n", /nodes\.json, line 1: it is not valid JSON/],
      [{ items: [] }, /it lists no nodes/],
      [{ items: [{ kind: "Pod", metadata: { name: "web" } }] }, /items\.0\.kind is not a node's/],
      [nodeObject("node-a", "10.42.1.0"), /node node-a has the podCIDR "10\.42\.1\.0"/],
    ]) {
      node.write(NODES, text);
      const { status, stderr } = await node.command("doctor", ...ARGS);
      assert.equal(status, 2);
      assert.match(stderr, pattern);
    }
  },
);
