// SECURITY.md: the locks, files and ports that a user or a pod might hold, read or reach.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import YAML from "yaml";
import { REAL } from "../doctor/layouts.js";
import { leak, leased, toolsFirstOnPath } from "../scenarios/stage/node.js";
import { EXECUTABLE, PLUGIN_FOLDER } from "../testbed/disk.js";
import { rangeOf } from "../testbed/network.js";
import { until } from "../testbed/node.js";
import { PROJECT } from "../testbed/parts.js";
import { CONFLIST, HOME, impersonate, runAs, sharedNode, STRANGERS, UNPRIVILEGED, USER } from "./outsiders.js";

const INSTALL_LOCK = "/run/host-local-gc-install.lock";
const SITE = ["--conflist", CONFLIST, "--cni-bin-dir", PLUGIN_FOLDER];

/** Of these files, the ones that can be opened, which is all that reading or locking takes. */
async function openable(node, wrap, files) {
  const script = 'for file; do if (: <"$file") 2>/dev/null; then echo "$file"; fi; done';
  return (await runAs(node, wrap, "sh", "-c", script, "sh", ...files)).stdout.split("\n").filter(Boolean);
}

for (const [who, wrap] of Object.entries(UNPRIVILEGED)) {
  test(`${who} can list the leased addresses, and can open or make no file of the store`, REAL, async (t) => {
    const { node, network } = await sharedNode(t);
    const { address } = await network.addSandbox("a", { wrap: ["sh", "-c", 'umask 0; exec "$0"'] });
    const files = (await node.sh("find /var/lib/cni/networks -mindepth 1")).split("\n");
    assert.ok(files.includes(`${network.folder}/${address}`) && files.includes(`${network.folder}/lock`));
    assert.deepEqual(await openable(node, wrap, files), [network.folder]);
    for (const file of [`${network.folder}/10.1.0.9`, `${network.home}/store.lock`, INSTALL_LOCK]) {
      assert.match((await runAs(node, wrap, "mkdir", file)).stderr, /Permission denied/);
    }
  });
}

test("no stranger holds up install, uninstall, an ADD or a sweep", REAL, async (t) => {
  const { node, network, addPod } = await sharedNode(t, rangeOf(1), "host-local");
  await node.sh('rm "$1/host-local-gc"', PLUGIN_FOLDER);
  await network.del(await addPod("first", { cached: false }), { type: "host-local" });
  const places = ["/", "/run", "/var/lib", "/etc/cni/net.d", CONFLIST, PLUGIN_FOLDER, network.folder];
  const holding = places.flatMap((place) => ["flock", "--shared", place]);
  for (const wrap of Object.values(STRANGERS)) {
    await impersonate(node, [...wrap, ...holding], ["bridge"], { env: { CNI_COMMAND: "ADD" } });
  }
  const succeed = async (...args) => {
    const { status, stderr } = await node.run(EXECUTABLE, args, { timeout: 40_000 });
    assert.equal(status, 0, stderr);
  };
  await succeed("install", ...SITE);
  await leak(network, "dead");
  await succeed("sweep");
  assert.deepEqual(leased(network), []);
  await succeed("uninstall", ...SITE);
  assert.equal(node.exists(`${PLUGIN_FOLDER}/host-local-gc`), false);
});

test("install's lock is closed to others while it is held, and is gone afterwards", REAL, async (t) => {
  const { node } = await sharedNode(t, rangeOf(1), "host-local");
  const env = toolsFirstOnPath(node, "/run/slow", {
    flock: 'PATH=${PATH#*:}; flock "$@"; : >/run/held; until [ -e /run/go ]; do sleep 0.05; done',
  });
  await node.sh('rm "$1/host-local-gc"', PLUGIN_FOLDER);
  const { exited } = await node.start(EXECUTABLE, ["install", ...SITE], { env });
  await until("the lock", () => node.exists("/run/held") && node.exists(INSTALL_LOCK));
  for (const wrap of Object.values(UNPRIVILEGED)) {
    assert.deepEqual(await openable(node, wrap, [INSTALL_LOCK, CONFLIST]), [CONFLIST]);
  }
  node.write("/run/go", "");
  assert.equal((await exited).status, 0);
  assert.equal(node.exists(INSTALL_LOCK), false);
});

test("--textfile follows no link that the folder's owner makes", REAL, async (t) => {
  const { node } = await sharedNode(t);
  node.write("/var/tmp/secret", "secret", { mode: 0o600 });
  const textfile = `${HOME}/own/metrics.prom`;
  await runAs(node, USER, "sh", "-c", 'mkdir "${0%/*}"; ln -s /var/tmp/secret "$0"', textfile);
  assert.ok(fs.lstatSync(node.path(textfile)).isSymbolicLink());
  await node.sh('strace -f -qq -o /run/calls -e trace=%file "$1" metrics --textfile "$2"', EXECUTABLE, textfile);
  assert.equal(node.read("/var/tmp/secret"), "secret");
  assert.match((await runAs(node, USER, "cat", textfile)).stdout, /host_local_gc_build_info/);
  // A mode that is set by name would go to whatever has that name by then.
  assert.doesNotMatch(node.read("/run/calls"), /chmod.*draft/);
});

const example = (file) => fs.readFileSync(`${PROJECT}/conf-examples/${file}`, "utf8");
const unit = example("systemd/host-local-gc-metrics.service");
const { args } = YAML.parse(example("daemonset/base/daemonset.yaml")).spec.template.spec.containers.find(
  ({ name }) => name === "metrics",
);
const [{ patch }] = YAML.parse(example("daemonset/cluster-metrics/kustomization.yaml")).patches;

for (const [what, listen, servesPods] of [
  ["the systemd unit", /--listen (\S+)/.exec(unit)[1], false],
  ["the base DaemonSet", args.at(-1), false],
  ["the cluster-metrics overlay", YAML.parse(patch).at(-1).value, true],
]) {
  test(`${what} serves the node's users, and ${servesPods ? "every" : "no"} pod`, REAL, async (t) => {
    const { node, network } = await sharedNode(t);
    const { netns, id } = await network.addSandbox("private-name");
    await node.start(EXECUTABLE, ["metrics", "--listen", listen]);
    const request = 'exec 3<>"/dev/tcp/$0/9773"; printf "GET $1 HTTP/1.0\\r\\n\\r\\n" >&3; cat <&3';
    const get = (wrap, host, path) => runAs(node, wrap, "bash", "-ec", request, host, path);
    await until("readiness", async () => (await get(USER, "127.0.0.1", "/healthz")).stdout.includes("200 OK"));
    const { stdout } = await get(USER, "127.0.0.1", "/metrics");
    assert.match(stdout, /host_local_gc_leases/);
    assert.ok(!stdout.includes("private-name") && !stdout.includes(id));

    const fromPod = await get(["nsenter", `--net=${netns}`], "10.1.0.1", "/metrics");
    assert.match(fromPod.stdout + fromPod.stderr, servesPods ? /host_local_gc_leases/ : /Connection refused/);
  });
}
