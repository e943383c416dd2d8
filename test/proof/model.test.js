// Random histories of a node. After every step no address has two owners and no living sandbox has lost its lease,
// and an ADD fails only when the living and the unknown fill the range.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runPlugin } from "../../src/cni/plugin.ts";
import { IS_SOAK, needs, SEED } from "../testbed/needs.js";
import { runHistories } from "./model/histories.js";
import { RealNode } from "./model/real-node.js";
import { SimulatedNode } from "./model/simulated-node.js";
import { STEPS } from "./model/steps.js";

test("random histories on the real allocator and store", needs("plugins"), async (t) => {
  const steps = Number(process.env.STEPS ?? (IS_SOAK ? 100_000 : 5000));
  const counts = await runHistories(() => new SimulatedNode(runPlugin), { steps, seed: SEED });
  t.diagnostic(JSON.stringify(counts));
  for (const what of [...Object.keys(STEPS), "ghosts fenced", "refused with 100"]) {
    assert.ok(counts[what] > 0, `${what} never happened`);
  }
});

test("random histories through the executable, on real namespaces", needs("plugins"), async (t) => {
  const counts = await runHistories(() => new RealNode().open(), {
    steps: IS_SOAK ? 2000 : 200,
    seed: SEED,
    shrink: false,
  });
  t.diagnostic(JSON.stringify(counts));
  assert.ok(counts["addresses given"] > counts.steps / 10);
});
