// The store over time: its size, its permissions, and the formats before and after this release's.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { readEventLog } from "../../src/store/events.ts";
import { FORMAT_VERSION } from "../../src/store/journal.ts";
import { storePaths } from "../../src/store/paths.ts";
import { IS_SOAK, needs } from "../testbed/needs.js";
import { idOf, makeSandbox, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";
import { PROJECT } from "../testbed/parts.js";
import { Model } from "./model/model.js";
import { SimulatedNode } from "./model/simulated/node.js";
import { loadPlugin } from "./model/simulated/plugin-copy.js";

test("records and the event log stay bounded, and the counters stay exact", async (t) => {
  const pods = IS_SOAK ? 100_000 : 7000;
  const node = new SimulatedNode(await loadPlugin());
  t.after(() => node.close());
  const model = new Model(node, {});
  const paths = storePaths("/", { dataDir: node.dataDir, name: "pods" });
  const largest = { records: 0, events: 0 };
  for (let pod = 0; pod < pods; pod++) {
    const sandbox = model.newSandbox({ kind: "cri" });
    node.create(sandbox);
    assert.equal((await model.call("ADD", sandbox)).status, 0);
    node.destroy(sandbox);
    if (pod % 50 !== 0) await model.call("DEL", sandbox);
    for (const file of Object.keys(largest)) largest[file] = Math.max(largest[file], fs.statSync(paths[file]).size);
  }
  t.diagnostic(`largest sizes over ${pods} pods: ${JSON.stringify(largest)}`);
  assert.ok(largest.records < 48 * 1024 && largest.events <= 2 * 1024 * 1024);
  assert.deepEqual(fs.readdirSync(paths.links), []);
  const { events, totals } = readEventLog(paths);
  assert.ok(events.length < 2 * pods, "the log was trimmed");
  assert.deepEqual(Object.fromEntries(totals), {
    allocate: pods,
    release: pods - pods / 50,
    "reclaim:sandbox-gone": pods / 50,
  });
});

test("records and the event log are readable by root alone, whatever the umask", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(2));
  await network.addSandbox("a", { wrap: ["sh", "-c", 'umask 0; exec "$0"'] });
  const modeOf = (file) => fs.statSync(network.node.path(file)).mode & 0o777;
  const { home, folder } = network;
  assert.deepEqual([`${home}/..`, home, `${home}/records`, `${home}/events`].map(modeOf), [0o700, 0o700, 0o600, 0o600]);
  assert.deepEqual([`${folder}/..`, folder, `${folder}/10.1.0.2`].map(modeOf), [0o755, 0o755, 0o600]);
});

test("a store of a newer format is never rewritten, and DEL still frees", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(2));
  const { node, home } = network;
  const sandbox = await network.addSandbox("a");
  node.write(`${home}/records`, node.read(`${home}/records`).replace(/\d+\n/, `${FORMAT_VERSION + 1}\n`));
  const before = node.tree(home);

  const { error } = await network.call("ADD", await makeSandbox(node, "b"));
  assert.equal(error.code, 104);
  assert.match(error.msg, /has format \d+, and this host-local-gc knows formats up to \d+/);
  for (const command of [["list"], ["sweep"], ["release", sandbox.address, "--force"]]) {
    assert.equal((await node.command(...command)).status, 1);
  }
  await network.del(sandbox);
  assert.deepEqual(network.leases(), {});
  assert.deepEqual(node.tree(home), before);
});

// test/fixtures/write-store.js made these. Each stays as it is for ever, and a new format adds one.
for (let version = 1; version <= FORMAT_VERSION; version++) {
  test(`a store of format ${version} opens whole`, needs(), async (t) => {
    const network = new TestNetwork(await bootNode(t), { ranges: [[rangeOf(9)], [{ subnet: "fd00::/120" }]] });
    const { node } = network;
    await node.sh('tar --no-same-owner -xf "$1" -C /var/lib', `${PROJECT}/test/fixtures/store-format-${version}.tar`);

    const [{ capacity, leases }] = (await node.commandJson("list")).networks;
    assert.equal(capacity, 9 + 254);
    assert.deepEqual(
      leases
        .filter(({ address }) => address.includes("."))
        .map(({ address, pod, netns, state }) => [address, pod, netns, state]),
      [
        ["10.1.0.3", "default/theirs", "/var/run/netns/theirs", "dead"],
        ["10.1.0.4", "default/ours", "/var/run/netns/ours", "dead"],
        ["10.1.0.5", null, "/dev/null", "unwatched"],
        ["10.1.0.10", null, null, "unwatched"],
      ],
    );
    const [{ events }] = (await node.commandJson("history", "default/gone")).networks;
    assert.deepEqual(
      events.map(({ event }) => event),
      ["allocate", "allocate", "reclaim", "reclaim"],
    );

    assert.equal((await network.addSandbox("new")).address, "10.1.0.6");
    assert.match(
      (await node.command("metrics")).stdout,
      /allocations_total\{network="pods"\} 8\n[^]*reason="reboot"\} 4\n/,
    );
    await network.del({ id: idOf("vm"), netns: "" });
    assert.deepEqual(Object.keys(network.leases()), ["10.1.0.10", "10.1.0.6", "fd00::6"]);
  });
}
