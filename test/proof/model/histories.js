// Runs random histories until enough steps have been taken, and checks the promises after each.
import fc from "fast-check";
import { Model } from "./model.js";
import { anySetup } from "./setup.js";
import { BYSTANDERS } from "./steps/bystanders.js";
import { CALLERS } from "./steps/callers.js";
import { HARMS } from "./steps/harms.js";
import { LIFE } from "./steps/life.js";
import { SWEEPS } from "./steps/sweeps.js";
import { TROUBLES } from "./steps/troubles.js";

/**
 * Each step has a `weight`, and `run(model, sandbox, ...args)`. It may have arbitrary `args`, a condition
 * `when(model, ...args)`, and `on(sandbox, model)`, which says whom it can happen to.
 */
export const STEPS = { ...LIFE, ...CALLERS, ...SWEEPS, ...HARMS, ...TROUBLES, ...BYSTANDERS };

const LONGEST_HISTORY = 300;

const anyStep = fc.oneof(
  ...Object.entries(STEPS).map(([name, { weight, args = [] }]) => ({
    weight,
    arbitrary: fc.tuple(fc.constant(name), fc.nat(20), ...args),
  })),
);

/** A step that cannot happen is left out. Those that did go into `taken`. */
async function takeStep(model, [name, choice, ...args], taken) {
  const { when, on, run } = STEPS[name];
  if (when && !when(model, ...args)) return;
  const candidates = on ? model.sandboxes.filter((sandbox) => on(sandbox, model)) : [undefined];
  if (candidates.length === 0) return;
  taken.push([name, choice % candidates.length, ...args]);
  const sandbox = candidates[choice % candidates.length];
  if (process.env.TRACE) console.log(`-- ${name}`, sandbox?.name ?? "", JSON.stringify(args));
  if (model.node.hasPausedSweep()) model.count("steps beside a sweep");
  await run(model, sandbox, ...args);
  await model.check();
  await model.settle();
  await model.publishListing();
  model.count(name);
  model.count("steps");
}

/** Resolves to undefined, or to the error and the history up to it. */
export async function replay(openNode, { setup, steps }, counts = {}) {
  const node = await openNode(setup);
  const model = new Model(node, counts, setup);
  const taken = [];
  try {
    for (const step of steps) await takeStep(model, step, taken);
    for (const trait of [setup.wiring, ...setup.keys]) model.count(`histories with ${trait}`);
    return undefined;
  } catch (error) {
    return { error, history: { setup, steps: taken } };
  } finally {
    await node.close();
  }
}

/** Leaves out ever shorter stretches of steps, as long as the history still fails. */
export async function shorten(openNode, failure) {
  let shortest = failure;
  for (const length of [32, 8, 3, 1, 1]) {
    for (let from = shortest.history.steps.length - 1 - length; from >= 0; from -= length) {
      const { setup, steps } = shortest.history;
      shortest = (await replay(openNode, { setup, steps: steps.toSpliced(from, length) })) ?? shortest;
    }
  }
  return shortest;
}

/** Resolves to how often each thing happened, and to the first failure. */
export async function search(openNode, { steps, seed, setups = anySetup }) {
  const counts = { steps: 0 };
  const anyHistory = fc.record({
    setup: setups,
    steps: fc.array(anyStep, { maxLength: LONGEST_HISTORY, size: "max" }),
  });
  for (let run = 0; counts.steps < steps; run++) {
    const [history] = fc.sample(anyHistory, { seed: seed * 100_003 + run, numRuns: 1, unbiased: true });
    const failure = await replay(openNode, history, counts);
    if (failure) return { counts, failure };
  }
  return { counts };
}

/** Resolves to how often each thing happened. Rejects with a failing history, which `replay` takes. */
export async function runHistories(openNode, { shrink = true, ...options }) {
  const { counts, failure } = await search(openNode, options);
  if (!failure) return counts;
  const { error, history } = shrink ? await shorten(openNode, failure) : failure;
  const lines = [history.setup, ...history.steps].map((line) => JSON.stringify(line));
  throw new Error(`${error.message}\n${lines.join("\n")}`, { cause: error });
}
