// What all the commands share: help, exit codes, suggestions, colour, warnings.
import assert from "node:assert/strict";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { makeSandbox, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";

const COMMANDS = ["list", "sweep", "release", "history", "metrics", "doctor", "report", "install", "mend", "uninstall"];

test("every command has help with an example", needs(), async (t) => {
  const node = await bootNode(t);
  for (const command of COMMANDS) {
    const { status, stdout } = await node.command(command, "--help");
    assert.equal(status, 0);
    assert.match(stdout, new RegExp(`Example:\\n[^]*host-local-gc ${command}`));
  }
  assert.match(
    (await node.command("--version")).stdout,
    /^host-local-gc \d+\.\d+\.\d+(-dev\.g[\w.]+)? \(commit \w+\)\n$/,
  );
});

test("bad usage exits 2, and a typo gets the nearest name", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  await network.addSandbox("a");
  for (const [args, expected, message] of [
    [["swep"], 2, /Did you mean sweep\?/],
    [["sweep", "--dryrun"], 2, /Did you mean --dry-run\?/],
    [["release"], 2, /missing required argument/],
    [["list", "web", "extra"], 2, /too many arguments/],
    [["list", "--root", "/nowhere"], 2, /not a directory/],
    [["sweep", "--every", "soon"], 2, /number of seconds/],
    [["metrics", "--listen", "99999"], 2, /HOST:PORT/],
    [["metrics", "--listen", "1", "--textfile", "x"], 2, /cannot be used with/],
    [["list", "--network", "pod"], 1, /there is no network "pod"; did you mean pods\?/],
    [["list", "--data-dir", "/nowhere"], 1, /\/nowhere does not exist/],
  ]) {
    const { status, stdout, stderr } = await network.node.command(...args);
    assert.deepEqual([status, stdout], [expected, ""], args.join(" "));
    assert.match(stderr, message);
  }
});

test("a node with no networks is no error, and gets no store", needs(), async (t) => {
  const node = await bootNode(t);
  for (const command of ["list", "sweep", "history"]) {
    assert.deepEqual(await node.commandJson(command), { networks: [] });
  }
  assert.match((await node.command("list")).stdout, /No networks found/);
  assert.equal(node.exists("/var/lib/cni"), false);
});

test("colour is for terminals only, and a pod's name cannot add its own", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  const { node } = network;
  await network.add({ ...(await makeSandbox(node, "a")), args: "IgnoreUnknown=1;K8S_POD_NAME=\x1b[5mevil\nrow" });
  const onTerminal = async (env) =>
    (
      await node.run("script", ["-qec", '"$PLUGIN" list', "/dev/null"], {
        env: { PLUGIN: EXECUTABLE, SHELL: "/bin/sh", ...env },
      })
    ).stdout;
  const coloured = await onTerminal();
  assert.ok(
    coloured.includes("\x1b[32malive") &&
      coloured.includes("\\u001b[5mevil\\u000arow") &&
      !coloured.includes("\x1b[5m"),
    coloured,
  );
  for (const plain of [
    await onTerminal({ NO_COLOR: "1" }),
    (await node.command("list")).stdout,
    (await node.command("history")).stdout,
  ]) {
    assert.ok(plain.includes("evil") && !plain.includes("\x1b"), plain);
  }
});

test("without root a command says so, and calls nothing dead", needs("root", "plugins"), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  const { node } = network;
  await network.addSandbox("theirs", { type: "host-local" });
  await node.sh('cp "$1" /var/tmp/host-local-gc', EXECUTABLE);
  const asNobody = (...args) =>
    node.run("setpriv", ["--reuid=65534", "--regid=65534", "--clear-groups", "/var/tmp/host-local-gc", ...args]);
  const { stdout, stderr } = await asNobody("list");
  assert.match(stderr, /you are not root[^]*cannot see the whole node/);
  assert.match(stdout, /10\.1\.0\.2 .* unknown +process 1 cannot be read/);
  for (const args of [["sweep"], ["release", "10.1.0.2"]]) assert.equal((await asNobody(...args)).status, 1);
  assert.equal(Object.keys(network.leases()).length, 1);
});

test("a broken conflist or subnet.env is named with its line, and the leases are still listed", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  const { node } = network;
  await network.addSandbox("a");
  const folder = "/var/lib/rancher/k3s/agent/etc/cni/net.d";
  node.write(`${folder}/10.conflist`, '{\n  "name": "x",\n  "plugins": [,]\n}');
  node.write(`${folder}/20.conflist`, { name: "pods", plugins: [{ type: "flannel" }] });
  node.write("/run/flannel/subnet.env", "FLANNEL_MTU=1450\nFLANNEL_SUBNET=10.1.0.1\n");
  const { stdout, stderr } = await node.command("list");
  assert.match(stderr, /10\.conflist, line 3: it is not valid JSON/);
  assert.match(stderr, /subnet\.env, line 2: FLANNEL_SUBNET has "10\.1\.0\.1", which is not a CIDR/);
  assert.match(stdout, /1\/1 /);
});
