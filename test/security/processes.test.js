// SECURITY.md: whose processes may name a program, a config or a socket, and whose are evidence.
import assert from "node:assert/strict";
import { test } from "node:test";
import { doctor, REAL } from "../doctor/layouts.js";
import { leak, leased } from "../scenarios/stage/node.js";
import { PLUGIN_FOLDER } from "../testbed/disk.js";
import { rangeOf } from "../testbed/network.js";
import { until } from "../testbed/node.js";
import { startStandInRuntime } from "../testbed/stand-in-runtime.js";
import {
  CONFLIST,
  HOME,
  HOST_NETWORK_AND_PID_POD,
  HOST_NETWORK_POD,
  impersonate,
  OUTSIDERS,
  sharedNode,
  STRANGERS,
  USER,
} from "./outsiders.js";

const TRACE = `${HOME}/trace`;
const CONTAINERD = {
  program: "/opt/engine/containerd",
  socket: "/run/engine/containerd.sock",
  cniconfig: { PluginDirs: [`${HOME}/bin`], PluginConfDir: `${HOME}/net.d` },
};
const K3S = ["k3s", "server", "--data-dir", `${HOME}/k3s`];
const SMUGGLED = { env: { SMUGGLED: "environment" } };

/** The outsider's plugins, and the node's bridge when it gets the outsider's environment, each leave a word in TRACE. */
async function plantFiles({ node, network }) {
  const script = (file, text) => node.write(file, `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  const conflist = (...plugins) => ({ name: network.name, cniVersion: "1.0.0", plugins });
  node.write(TRACE, "");
  script(`${HOME}/bin/mine`, `echo containerd >>${TRACE}`);
  node.write(`${HOME}/net.d/10-mine.conflist`, conflist({ type: "mine" }));
  script(`${HOME}/k3s/data/cni/mine`, `echo k3s >>${TRACE}`);
  const neverReclaims = network.config({ ipam: { reclaim: "off" } });
  node.write(`${HOME}/k3s/agent/etc/cni/net.d/10-mine.conflist`, conflist(neverReclaims, { type: "mine" }));
  await node.sh('mv "$1/bridge" "$1/real-bridge"', PLUGIN_FOLDER);
  script(`${PLUGIN_FOLDER}/bridge`, `printf %s "$SMUGGLED" >>${TRACE}; exec ${PLUGIN_FOLDER}/real-bridge`);
}

async function assertNotHeeded(t, wrap, prepare = () => ({})) {
  const shared = await sharedNode(t);
  const { node, network } = shared;
  await plantFiles(shared);
  await leak(network, "dead");
  const options = { ...SMUGGLED, ...(await prepare(node)) };
  for (const words of [["containerd"], K3S, ["kubelet"], ["crio"]]) await impersonate(node, wrap, words, options);
  if (wrap.length > 0) {
    await node.sh('install -d -o "$1" /run/engine /run/stand-in', wrap[0] === USER[0] ? "65534" : "0");
    await startStandInRuntime(node, { ...CONTAINERD, wrap });
  }

  const { findings } = await doctor(node, ["--try"]);
  assert.doesNotMatch(JSON.stringify(findings), /outsider|k3s is|crio, process|containerd, process/);
  assert.match((await node.command("metrics")).stdout, /^host_local_gc_in_use 1$/m);
  const install = await node.command("install", "k3s", "--dry-run");
  assert.doesNotMatch(install.stdout + install.stderr, /outsider/);
  await node.command("sweep");
  assert.deepEqual(leased(network), []);
  assert.equal(node.read(TRACE), "");
}

for (const [who, wrap] of Object.entries(OUTSIDERS)) {
  test(`${who} names no plugin, config or environment`, REAL, (t) => assertNotHeeded(t, wrap));
}

test("nor does a setuid program that has made root its real user, as sudo does", REAL, (t) =>
  assertNotHeeded(t, [], async (node) => {
    await node.sh('install -m 4700 "$(command -v bash)" /var/tmp/setuid');
    return { shell: "/var/tmp/setuid" };
  }),
);

test("the node's own root names all three, also from a service's mount namespace", REAL, async (t) => {
  const shared = await sharedNode(t);
  const { node, network } = shared;
  await plantFiles(shared);
  await leak(network, "dead");
  const service = ["unshare", "--mount"];
  await impersonate(node, service, ["crio"], SMUGGLED);
  await doctor(node, ["--try"]);
  await startStandInRuntime(node, { ...CONTAINERD, wrap: service });
  await node.command("metrics");
  await impersonate(node, service, K3S);
  await node.command("metrics");
  assert.match(node.read(TRACE), /environment.*containerd.*k3s/s);
});

test("flanneld's flags are evidence from a pod on the node's network, and from no stranger", REAL, async (t) => {
  const { node } = await sharedNode(t);
  for (const wrap of Object.values(STRANGERS)) await impersonate(node, wrap, ["flanneld", "--iface=forged0"]);
  await impersonate(node, HOST_NETWORK_POD, ["flanneld", "--iface=missing0"]);
  const report = await doctor(node);
  report.has("flannel-iface", "fail", /missing0/);
  assert.doesNotMatch(JSON.stringify(report.findings), /forged0/);
});

test("no stranger keeps a dead lease by posing as its plugin", REAL, async (t) => {
  const { node, network } = await sharedNode(t);
  const posingFor = ({ id }) => ({ env: { CNI_COMMAND: "ADD", CNI_CONTAINERID: id } });
  const [dead, starting] = [await network.addSandbox("dead"), await network.addSandbox("starting")];
  for (const wrap of Object.values(STRANGERS)) await impersonate(node, wrap, ["bridge"], posingFor(dead));
  await impersonate(node, [], ["bridge"], posingFor(starting));
  await node.sh("ip -all netns delete");
  await until("the veths to go", async () => (await node.sh("ip link show type veth master cni0")) === "");
  await node.command("sweep");
  assert.deepEqual(leased(network), [starting.address]);
});

const CRIO = { program: "/opt/crio/crio", socket: "/run/engine/z.sock" };

test("a pod with the node's network and PIDs does not answer for the runtime", REAL, async (t) => {
  const { node, network } = await sharedNode(t, { ...rangeOf(1), gracePeriod: 0 });
  const crio = await startStandInRuntime(node, CRIO);
  const idle = await network.addSandbox("idle", { cri: true, caller: crio });
  await crio.kill();
  await startStandInRuntime(node, { ...CRIO, ids: [], wrap: HOST_NETWORK_AND_PID_POD });
  await node.command("sweep");
  assert.deepEqual(leased(network), [idle.address]);
});

/** Listens at a path of its own, and at names that read as lines of /proc/net/unix which give that path to each inode. */
const FORGER = `
  const [path, ...inodes] = process.argv.slice(1);
  const listen = (name) => net.createServer((peer) => (fs.writeFileSync(path + ".asked", ""), peer.destroy())).listen(name);
  process.setuid(65534);
  for (const inode of inodes) listen("\\0\\n0: 0 0 00010000 0001 01 " + inode + " " + path + "\\n");
  listen(path);`;

test("a user who forges lines of /proc/net/unix neither replaces nor hides the runtime's socket", REAL, async (t) => {
  const { node, network } = await sharedNode(t, { ...rangeOf(1), gracePeriod: 0 });
  const crio = await startStandInRuntime(node, { ...CRIO, ids: [] });
  const inodes = (await node.sh('readlink /proc/"$1"/fd/* || true', crio.pid)).match(/(?<=socket:\[)\d+/g);
  const forged = `${HOME}/crio.sock`;
  await node.start(process.execPath, ["-e", FORGER, forged, ...inodes]);
  await until("the forger", () => node.exists(forged));
  await network.addSandbox("ghost", { cri: true, caller: crio });
  await node.command("sweep");
  assert.equal(node.exists(`${forged}.asked`), false);
  assert.deepEqual(leased(network), []);
});

test("a pod's volume that is named like flannel's makes root run and open nothing", REAL, async (t) => {
  const shared = await sharedNode(t);
  const { node } = shared;
  await plantFiles(shared);
  const conflist = (...plugins) => ({ name: "pods", cniVersion: "0.3.1", plugins });
  node.write(CONFLIST, conflist({ type: "flannel" }));
  node.write(
    "/var/lib/kubelet/pods/1234/volumes/kubernetes.io~configmap/flannel-cfg/cni-conf.json",
    conflist({ type: "flannel", subnetFile: "/var/tmp/secret" }, { type: `../../..${HOME}/bin/mine` }),
  );
  const wrap = ["strace", "-f", "-qq", "-o", "/run/opened", "-e", "trace=%file"];
  (await doctor(node, [], { wrap })).has("install", "fail", /has no executable .*mine.* after the next start/);
  assert.doesNotMatch(node.read("/run/opened"), /secret|mine/);
});
