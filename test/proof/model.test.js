// Random histories of a node. After every step no address has two owners and no living sandbox has lost its lease. An
// ADD succeeds wherever host-local has an unused address to give, and fails only when the living and the unknown fill
// the range.
import assert from "node:assert/strict";
import { once } from "node:events";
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
  "steps beside a sweep",
];

test("random histories on the real allocator and store", async (t) => {
  const steps = Number(process.env.STEPS ?? (IS_SOAK ? 1_000_000 : 5000));
  const shards = IS_SOAK ? os.availableParallelism() : 1;
  const counts = {};
  const runShard = async (_, index) => {
    const workerData = { steps: steps / shards, seed: SEED * 1000 + index };
    const worker = new Worker(new URL("model/shard.js", import.meta.url), { workerData });
    t.after(() => worker.terminate());
    const [share] = await once(worker, "message");
    for (const what in share) counts[what] = (counts[what] ?? 0) + share[what];
  };
  await Promise.all(Array.from({ length: shards }, runShard));
  t.diagnostic(JSON.stringify(counts));
  for (const what of EXPECTED) assert.ok(counts[what] > 0, `${what} never happened`);
});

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
