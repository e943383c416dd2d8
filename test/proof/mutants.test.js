// Shows that the model test can fail.
import assert from "node:assert/strict";
import { test } from "node:test";
import { needs, SEED } from "../testbed/needs.js";
import { runHistories } from "./model/histories.js";
import { loadPlugin, MUTANTS } from "./model/mutants.js";
import { SimulatedNode } from "./model/simulated-node.js";

const BROKEN_PROMISE =
  /two owners|lost its lease|was fenced while|DEL left the lease|no IP addresses available|that sandbox is gone/;

for (const [name, edits] of Object.entries(MUTANTS)) {
  test(`the model catches it when ${name}`, needs("plugins"), async () => {
    const runPlugin = await loadPlugin(edits);
    const run = runHistories(() => new SimulatedNode(runPlugin), { steps: 100_000, seed: SEED, shrink: false });
    await assert.rejects(run, (error) => BROKEN_PROMISE.test(error.cause?.message));
  });
}
