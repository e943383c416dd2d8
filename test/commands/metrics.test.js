import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { deleteNetns, makeSandbox, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode, until } from "../testbed/node.js";
import { partPath, PROJECT } from "../testbed/parts.js";

const PROMTOOL = partPath("promtool", "usr/bin/promtool");
const ALERTS = `${PROJECT}/conf-examples/alerts.yaml`;

async function assertPromtoolAccepts(node, input) {
  const { status, stdout, stderr } = await node.run(PROMTOOL, ["check", "metrics"], { input });
  assert.equal(status, 0, stdout + stderr);
}

test("the metrics count what happened, and promtool accepts them", needs("promtool"), async (t) => {
  const network = new TestNetwork(await bootNode(t), { ...rangeOf(3), exclude: ["10.1.0.4"] });
  const { node } = network;
  await network.del(await network.addSandbox("released"));
  await deleteNetns(node, await network.addSandbox("reclaimed"));
  await network.addSandbox("living");
  const dead = await network.addSandbox("dead");
  await network.call("ADD", await makeSandbox(node, "refused"));
  await deleteNetns(node, dead);

  const { stdout } = await node.command("metrics");
  await assertPromtoolAccepts(node, stdout);
  assert.deepEqual(
    stdout.split("\n").filter((line) => /^host.* [1-9]\d*$/.test(line)),
    [
      'capacity{network="pods"} 2',
      'leases{network="pods",state="alive"} 1',
      'leases{network="pods",state="dead"} 1',
      'range_capacity{network="pods",range="10.1.0.2-10.1.0.4"} 2',
      'range_leases{network="pods",range="10.1.0.2-10.1.0.4",state="alive"} 1',
      'range_leases{network="pods",range="10.1.0.2-10.1.0.4",state="dead"} 1',
      'view_complete{network="pods"} 1',
      'allocations_total{network="pods"} 4',
      'releases_total{network="pods"} 1',
      'reclaims_total{network="pods",reason="sandbox-gone"} 1',
      'failures_total{network="pods",code="100"} 1',
    ].map((line) => `host_local_gc_${line}`),
  );
  for (const [name] of fs.readFileSync(ALERTS, "utf8").matchAll(/host_local_gc_\w+/g)) {
    assert.ok(stdout.includes(`${name}{`), name);
  }
});

test("two networks of one name are told apart, and a path stays text", needs("promtool"), async (t) => {
  const node = await bootNode(t);
  const dataDir = '/var/lib/a"b\\c\nd';
  await new TestNetwork(node, { subnet: "fd00::/48" }).addSandbox("a");
  node.write(
    "/var/lib/rancher/k3s/agent/etc/cni/net.d/a.conf",
    new TestNetwork(node, { ...rangeOf(1), dataDir }).config(),
  );
  const { stdout } = await node.command("metrics");
  await assertPromtoolAccepts(node, stdout);
  assert.ok(stdout.includes('capacity{network="pods",data_dir="/var/lib/a\\"b\\\\c\\nd"} 1\n'), stdout);
});

test("--textfile replaces the file whole, and leaves the old one when it cannot", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(3));
  const { node } = network;
  await network.addSandbox("a");
  await node.sh(
    "mkdir /run/text; mount -t tmpfs -o size=16k tmpfs /run/text; echo old > /run/text/a.prom; ln /run/text/a.prom /run/text/reader",
  );
  await node.command("metrics", "--textfile", "/run/text/a.prom");
  const written = { "a.prom": (await node.command("metrics")).stdout, reader: "old\n" };
  assert.deepEqual(node.tree("/run/text"), written);

  await node.sh("cat /dev/zero > /run/text/filler || true");
  const { status, stderr } = await node.command("metrics", "--textfile", "/run/text/a.prom");
  assert.equal(status, 1);
  assert.match(stderr, /cannot write \/run\/text\/a\.prom: ENOSPC/);
  await node.sh("rm /run/text/filler");
  assert.deepEqual(node.tree("/run/text"), written);
});

test("--listen serves current metrics until SIGTERM", needs("promtool", "tools"), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(3));
  const { node } = network;
  const server = await node.start(EXECUTABLE, ["metrics", "--listen", "127.0.0.1:9773"]);
  const get = (path) => node.run("busybox", ["wget", "-qO-", `http://127.0.0.1:9773${path}`]);
  await until("the server", async () => (await get("/healthz")).status === 0);
  assert.match((await get("/")).stderr, /404/);
  assert.match((await node.command("metrics", "--listen", "127.0.0.1:9773")).stderr, /cannot listen: .*EADDRINUSE/);

  await network.addSandbox("a");
  await until("the new lease", async () => (await get("/metrics")).stdout.includes('state="alive"} 1'));
  await assertPromtoolAccepts(node, (await get("/metrics")).stdout);
  await server.signal("SIGTERM");
  assert.equal((await server.exited).status, 0);
});

test("the alert rules pass their promtool tests", needs("promtool"), async (t) => {
  const node = await bootNode(t);
  assert.match(await node.sh('"$1" check rules "$2"', PROMTOOL, ALERTS), /3 rules found/);
  assert.match(await node.sh('"$1" test rules "$2"', PROMTOOL, `${import.meta.dirname}/alerts.test.yaml`), /SUCCESS/);
});
