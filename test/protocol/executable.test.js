import assert from "node:assert/strict";
import { test } from "node:test";
import { writeFlannelConfig } from "../testbed/containerd.js";
import { EXECUTABLE, PLUGIN_FOLDER } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { deleteNetns, makeSandbox, parseAnswer, rangeOf, TestNetwork } from "../testbed/network.js";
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

/** prctl(PR_SET_MDWE), which is how systemd enforces MemoryDenyWriteExecute from Linux 6.3 on. */
const DENY_WRITE_EXECUTE = `syscall(${process.arch === "arm64" ? 167 : 157}, 65, 1, 0, 0, 0) == 0 or die $!; exec @ARGV`;

test("the plugin and the commands run under all that a runtime passes down", needs("root", "plugins"), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  const { node } = network;
  const brokenConfig = "[names]\nsubjectAltName = ${ENV::NOT_SET}\n";
  for (const file of ["/etc/ssl/openssl.cnf", "/run/openssl.cnf"]) node.write(file, brokenConfig);
  const wrap = ["prlimit", `--as=${2 ** 30}`, "perl", "-e", DENY_WRITE_EXECUTE];
  const env = {
    OPENSSL_CONF: "/run/openssl.cnf",
    NODE_EXTRA_CA_CERTS: "/no/such/file",
    NODE_ICU_DATA: "/no/such/folder",
    NODE_USE_ENV_PROXY: "1",
    HTTP_PROXY: "::",
  };
  const command = async (...args) => {
    const { status, stdout, stderr } = await node.run(wrap[0], [...wrap.slice(1), EXECUTABLE, ...args], { env });
    assert.deepEqual([status, stderr], [0, ""]);
    return stdout;
  };

  await deleteNetns(node, await network.addSandbox("dead", { wrap }));
  const pod = await network.addSandbox("pod", { wrap, env });
  assert.equal(pod.address, "10.1.0.2");
  assert.match(await command("list"), /^10\.1\.0\.2 .* alive /m);
  assert.match(await command("metrics"), /^host_local_gc_/m);
  await network.del(pod, { wrap, env });
  assert.deepEqual(network.leases(), {});

  // install takes the most memory: it reads the executable, and the second time the installed copy too.
  await node.sh('rm "$1"', `${PLUGIN_FOLDER}/host-local-gc`);
  writeFlannelConfig(node);
  await command("install", "flannel");
  assert.match(await command("install", "flannel"), /^Already installed/m);
});

test("VERSION answers without waiting for stdin", needs(), async (t) => {
  const node = await bootNode(t);
  const stdout = await node.sh('mkfifo /run/open; exec 9<>/run/open; CNI_COMMAND=VERSION "$1" <&9', EXECUTABLE);
  assert.deepEqual(JSON.parse(stdout), { cniVersion: "1.1.0", supportedVersions: VERSIONS });
});

test("under the name host-local, the first version that it prints is one that Nomad accepts", needs(), async (t) => {
  const node = await bootNode(t);
  const words = (await node.sh('ln -s "$1" /run/host-local; /run/host-local 2>&1', EXECUTABLE)).split(/\s+/);
  assert.match(
    words.find((word) => /^v?\d+\.\d+\.\d+/.test(word)),
    /^v1\./,
  );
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
