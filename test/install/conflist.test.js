// --conflist: any network, in a file that people wrote.
import assert from "node:assert/strict";
import { test } from "node:test";
import { PLUGIN_FOLDER } from "../testbed/disk.js";
import { makeSandbox, TestNetwork } from "../testbed/network.js";
import {
  asText,
  assertRefused,
  bareNode,
  bootLayout,
  changesOf,
  K3s,
  KubeFlannel,
  NEEDS,
  RECEIPT,
  succeed,
} from "./layouts.js";

const FILE = "/etc/cni/net.d/10-pods.conflist";
const EXECUTABLE = `${PLUGIN_FOLDER}/host-local-gc`;
const IPAM = { type: "host-local", subnet: "10.1.0.0/24" };
const BRIDGE = asText({ name: "pods", cniVersion: "1.0.0", plugins: [{ type: "bridge", ipam: IPAM }] });

const switched = (text) => text.replace('"host-local"', '"host-local-gc"');

async function nodeWith(t, text = BRIDGE) {
  const node = await bareNode(t);
  node.write(FILE, text);
  const run = (command, ...args) => succeed(node, command, "--conflist", FILE, ...args);
  return { node, run, layout: new KubeFlannel(node, {}) };
}

test("only the IPAM's name changes, whatever the file's form", NEEDS, async (t) => {
  const { node, run } = await nodeWith(t);
  const forms = [
    JSON.stringify({ name: "pods", cniVersion: "0.4.0", type: "ptp", ipam: IPAM }),
    `\uFEFF${BRIDGE.replaceAll("\n", "\r\n").replaceAll("  ", "\t")}`,
    BRIDGE.replace('"type": "bridge"', () => '"type" : "bridge", "big": 12345678901234567890, "note": "\\u00e9 é $&"'),
  ];
  for (const text of forms) {
    node.write(FILE, text);
    const { steps } = await run("install");
    assert.equal(/no pod starts: .* byte order mark/.test(steps.join()), text.startsWith("\uFEFF"));
    assert.equal(node.read(FILE), switched(text));
    await run("uninstall");
    assert.equal(node.read(FILE), text);
  }
});

test("uninstall keeps edits made since, needs no receipt, and names the keys that are lost", NEEDS, async (t) => {
  const { node, run } = await nodeWith(t);
  await run("install");
  const keys = '"exclude": ["10.1.0.9"], "OnRequest": ["10.1.0.8"], "reuse": "longest-idle", "probe": "always"';
  const edited = BRIDGE.replace('"subnet"', `${keys}, "sticky": false, "gracePeriod": 9, "subnet"`);
  node.write(FILE, switched(edited));
  node.write(RECEIPT, "torn");
  const named = (await run("uninstall")).steps.flatMap((step) => /^host-local ignores "(\w+)"/.exec(step)?.[1] ?? []);
  assert.deepEqual(named, ["exclude", "onRequest", "reuse", "probe"]);
  assert.equal(node.read(FILE), edited);
  assert.ok(!node.exists(EXECUTABLE) && !node.exists(RECEIPT));
});

test("a symlink stays one", NEEDS, async (t) => {
  const { node, run } = await nodeWith(t);
  await node.sh('mv "$1" /var/tmp/real && ln -s /var/tmp/real "$1"', FILE);
  await run("install");
  assert.equal(await node.sh('readlink "$1"', FILE), "/var/tmp/real");
  assert.equal(node.read("/var/tmp/real"), switched(BRIDGE));
  assert.deepEqual(node.list("/etc/cni/net.d"), ["10-pods.conflist"]);
});

test("the executable stays for libcni's cache, another network, or its other name", NEEDS, async (t) => {
  const { node, run } = await nodeWith(t);
  const other = "/var/tmp/other; $(x).conflist";
  node.write(other, BRIDGE.replace('"pods"', '"other"'));
  await run("install");
  await succeed(node, "install", "--conflist", other);
  const network = new TestNetwork(node, { via: "bridge", subnet: IPAM.subnet });
  const sandbox = await makeSandbox(node, "a");
  await network.add(sandbox, { cached: true });
  const cached = `/var/lib/cni/results/pods-${sandbox.id}-eth0`;

  assert.deepEqual((await run("uninstall")).neededBy, [cached, other]);
  await node.sh('rm "$1" && ln -sf host-local-gc "$2/host-local"', cached, PLUGIN_FOLDER);
  assert.deepEqual((await succeed(node, "uninstall", "--conflist", other)).neededBy, [`${PLUGIN_FOLDER}/host-local`]);
  assert.ok(node.exists(EXECUTABLE));
});

test("the CNI folder is the one that has the calling plugin, and is never guessed", NEEDS, async (t) => {
  const { node, run, layout } = await nodeWith(t);
  const args = ["install", "--conflist", FILE];
  await node.sh("mv /opt/cni/bin /opt/cni/own");
  await assertRefused(layout, args, /bridge is in none of the usual folders.*--cni-bin-dir/);
  await assertRefused(layout, [...args, "--cni-bin-dir", "/opt"], /no host-local in \/opt;/);
  assert.equal(
    changesOf(await run("install", "--cni-bin-dir", "/opt/cni/own"))[0],
    "create /opt/cni/own/host-local-gc",
  );
  assert.ok(changesOf(await run("uninstall")).includes("remove /opt/cni/own/host-local-gc"));

  await node.sh(
    'cp -a /opt/cni/own /opt/cni/bin; mkdir -p "$1"; cp -a /opt/cni/own "$1/cni"',
    "/var/lib/rancher/k3s/data",
  );
  assert.equal(changesOf(await run("install", "--dry-run"))[0], `create ${EXECUTABLE}`);
  await node.sh('mkdir -p "$1"; mv /opt/cni/bin "$1"', "/var/snap/microk8s/current/opt/cni");
  await assertRefused(layout, args, /in \S+microk8s\S+ and in \S+k3s\S+;.*--cni-bin-dir/);
});

test("a file that k3s rewrites gets k3s's folder, and a warning", NEEDS, async (t) => {
  const { node, live, executable } = await bootLayout(t, K3s);
  const outcome = await succeed(node, "install", "--conflist", live);
  assert.equal(changesOf(outcome)[0], `create ${executable}`);
  assert.match(outcome.steps[0], /k3s rewrites this file at each start.*install k3s/);
});

test("a subnet.env that flannel refuses is named", NEEDS, async (t) => {
  const { node, subnetFile } = await bootLayout(t, KubeFlannel);
  node.write(subnetFile, node.read(subnetFile).replace("10.1.42.1/24", "10.1.42.1"));
  assert.match((await succeed(node, "install", "--dry-run")).steps[0], /no pod starts: \S+subnet\.env, line 2/);
});
