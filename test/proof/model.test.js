// Random histories of a node. After every step no address has two owners and no living sandbox has lost its lease. An
// ADD succeeds wherever host-local has an unused address to give, and fails only when the living and the unknown fill
// the range.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import fc from "fast-check";
import { IS_SOAK, needs, SEED } from "../testbed/needs.js";
import { runHistories, STEPS } from "./model/histories.js";
import { RealNode } from "./model/real-node.js";
import { KEYS, PLAIN_SETUP, WIRINGS } from "./model/setup.js";
import { BYSTANDER_KINDS } from "./model/steps/bystanders.js";

const EXPECTED = [
  ...Object.keys(STEPS),
  ...BYSTANDER_KINDS,
  ...[...WIRINGS, ...Object.keys(KEYS)].map((trait) => `histories with ${trait}`),
  ...["ghosts fenced", "refused with 100", "given with no record", "ADDs that a tool held up", "verdicts compared"],
  ...["slow", "stalled", "killed", "taken for dead"].map((how) => `sweepers ${how}`),
  "steps beside a sweep",
];

/** The long run goes in parts of a few minutes, each with its own seeds. `PARTS=3,4` runs only those. */
const PARTS = process.env.PARTS?.split(",").map(Number) ?? Array.from({ length: IS_SOAK ? 10 : 1 }, (_, part) => part);
const STEPS_PER_PART = Number(process.env.STEPS ?? (IS_SOAK ? 100_000 : 5000));

for (const part of PARTS) {
  test(`random histories on the real allocator and store, part ${part}`, async (t) => {
    const shards = IS_SOAK ? os.availableParallelism() : 1;
    const counts = {};
    const runShard = async (_, index) => {
      const workerData = { steps: STEPS_PER_PART / shards, seed: (SEED * 100 + part) * 10 + index };
      const worker = new Worker(new URL("model/shard.js", import.meta.url), { workerData });
      t.after(() => worker.terminate());
      const [share] = await once(worker, "message");
      for (const what in share) counts[what] = (counts[what] ?? 0) + share[what];
    };
    await Promise.all(Array.from({ length: shards }, runShard));
    t.diagnostic(JSON.stringify(counts));
    for (const what of EXPECTED) assert.ok(counts[what] > 0, `${what} never happened`);
    const descriptors = fs.readdirSync("/proc/self/fd").length;
    t.diagnostic(`${descriptors} descriptors and ${Math.round(process.memoryUsage().rss / 1e6)} MB at its end`);
    assert.ok(descriptors < 50 + 10 * shards, "descriptors pile up");
  });
}

test("random histories through the executable, on real namespaces", needs("plugins"), async (t) => {
  const counts = await runHistories(() => new RealNode().open(), {
    steps: IS_SOAK ? 2000 : 100,
    seed: SEED,
    setups: fc.constant(PLAIN_SETUP),
    shrink: false,
  });
  t.diagnostic(JSON.stringify(counts));
  assert.ok(counts["addresses given"] > counts.steps / 10);
});
