import assert from "node:assert/strict";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { makeSandbox, parseAnswer, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";

const VERSIONS = ["0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"];

test("it is the plugin under any name, with no node on the path, and ignores NODE_OPTIONS", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(5));
  const { node } = network;
  await node.sh('cp "$1" /var/tmp/host-local', EXECUTABLE);
  node.write("/run/hook.js", "process.exit(9)");
  const [, , options] = network.invocation("ADD", await makeSandbox(node, "a"), {
    env: { PATH: "/nowhere", NODE_OPTIONS: "--require /run/hook.js --no-such-flag" },
  });
  const answer = parseAnswer(await node.run("/var/tmp/host-local", [], options));
  assert.deepEqual([answer.address, answer.stderr], ["10.1.0.2", ""]);
});

test("VERSION answers without waiting for stdin", needs(), async (t) => {
  const node = await bootNode(t);
  const stdout = await node.sh('mkfifo /run/open; exec 9<>/run/open; CNI_COMMAND=VERSION "$1" <&9', EXECUTABLE);
  assert.deepEqual(JSON.parse(stdout), { cniVersion: "1.1.0", supportedVersions: VERSIONS });
});

test("with no arguments it prints its name, the CNI versions and help on stderr", needs(), async (t) => {
  const { status, stdout, stderr } = await (await bootNode(t)).command();
  assert.deepEqual([status, stdout], [0, ""]);
  assert.match(stderr, /^CNI host-local-gc plugin \d/);
  assert.ok(stderr.includes(VERSIONS.join(", ")));
  assert.match(stderr, /Commands:\n +list/);
});

test("a pod's name stays text in the log", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  await network.add({
    ...(await makeSandbox(network.node, "a")),
    args: "IgnoreUnknown=1;K8S_POD_NAME=$(touch /run/x)\n\x1b[2Jé",
  });
  await network.node.sh("ip netns delete a");
  const { stderr } = await network.call("ADD", await makeSandbox(network.node, "b"));
  assert.ok(stderr.includes("pod $(touch /run/x)\\u000a\\u001b[2Jé"), stderr);
  assert.equal(stderr.trimEnd().split("\n").length, 1);
  assert.equal(network.node.exists("/run/x"), false);
});
