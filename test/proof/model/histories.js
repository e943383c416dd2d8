// Runs random histories until enough steps have been taken, and checks the promises after each.
import fc from "fast-check";
import { Model } from "./model.js";
import { STEPS } from "./steps.js";

const LONGEST_HISTORY = 150;

class Step {
  constructor(name, choice, args) {
    Object.assign(this, { name, choice, args, step: STEPS[name] });
  }

  candidates(model) {
    return model.sandboxes.filter((sandbox) => this.step.on(sandbox, model));
  }

  check(model) {
    return (this.step.when?.(model, ...this.args) ?? true) && (!this.step.on || this.candidates(model).length > 0);
  }

  async run(model) {
    const candidates = this.step.on ? this.candidates(model) : [];
    this.sandbox = candidates[this.choice % candidates.length];
    await this.step.run(model, this.sandbox, ...this.args);
    model.check();
    await model.publishListing();
    model.count(this.name);
    model.count("steps");
  }

  toString() {
    return `\n${this.name} ${this.sandbox?.name ?? ""} ${JSON.stringify(this.args)}`;
  }
}

const anyStep = Object.entries(STEPS).flatMap(([name, { weight, args = [] }]) =>
  Array(weight).fill(fc.tuple(fc.nat(20), ...args).map(([choice, ...values]) => new Step(name, choice, values))),
);

/** Resolves to how often each thing happened. Rejects with the shortest failing history, unless `shrink` is off. */
export async function runHistories(openNode, { steps, seed, shrink = true }) {
  const counts = { steps: 0 };
  const property = fc.asyncProperty(
    fc.commands(anyStep, { maxCommands: LONGEST_HISTORY, size: "max" }),
    async (history) => {
      const node = await openNode();
      try {
        await fc.asyncModelRun(() => ({ model: new Model(node, counts), real: node }), history);
      } finally {
        await node.close();
      }
    },
  );
  for (let batch = 0; counts.steps < steps; batch++) {
    await fc.assert(property, { seed: seed * 1e6 + batch, numRuns: 1, unbiased: true, endOnFailure: !shrink });
  }
  return counts;
}
