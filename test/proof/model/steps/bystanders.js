// Things on the node that have a sandbox's ID or address, or a runtime's name, and no bearing on the network.
import assert from "node:assert/strict";
import fc from "fast-check";
import { isImpersonated } from "../limits.js";
import { exists, keepsRecord } from "../sandbox.js";
import { addressSetsOf } from "../setup.js";

const LINKED_TO_NODE = ["second bridge", "second master"];
export const CARRIERS = ["user's netns", "unconnected netns", "nested cluster", ...LINKED_TO_NODE];
export const BYSTANDER_KINDS = [
  ...CARRIERS,
  "user's process",
  "user's empty netns",
  "Docker's containerd",
  "second runtime",
  "user's runtime",
  "runtime in a pod",
];

const sandboxesOnRecord = ({ sandboxes, everUnlinked }) => [...sandboxes, ...everUnlinked];

/** A stranger may pass for a dead sandbox. And with no record of its runtime, an idle one may be any runtime's. */
function excusedAddresses(model) {
  const hasSecondRuntime = model.node.hasSecondRuntime();
  const isExcused = (sandbox) =>
    exists(sandbox) ? hasSecondRuntime && !sandbox.hasProcess && !keepsRecord(sandbox) : isImpersonated(model, sandbox);
  return sandboxesOnRecord(model).flatMap((sandbox) => (isExcused(sandbox) ? sandbox.addresses : []));
}

async function assertNoVerdictChanges(model, gracePeriod, change) {
  // A sweep that is under way changes the verdicts by itself.
  if (model.damage || model.brokenTools.size > 0 || model.node.isSweeping()) return change();
  const look = () => model.node.verdicts(model.config({ gracePeriod }));
  const [before, excused] = [await look(), excusedAddresses(model)];
  await change();
  const after = await look();
  excused.push(...excusedAddresses(model));
  const statesOf = (verdicts) =>
    verdicts.filter(({ address }) => !excused.includes(address)).map(({ address, state }) => `${address} ${state}`);
  const changed = after.filter(({ address, state }) => !statesOf(before).includes(`${address} ${state}`));
  assert.deepEqual(
    statesOf(after).sort(),
    statesOf(before).sort(),
    `a bystander changes a verdict: ${JSON.stringify(changed)}`,
  );
  model.count("verdicts compared");
}

const anyGracePeriod = fc.constantFrom(0, 1e6);

export const BYSTANDERS = {
  addBystander: {
    weight: 4,
    args: [fc.constantFrom(...BYSTANDER_KINDS), anyGracePeriod],
    // Where the wiring is not known, any link to the node counts.
    when: (model, kind) =>
      model.node.isSimulated &&
      !model.bystanders.includes(kind) &&
      (model.setup.wiring !== "unknown" || !LINKED_TO_NODE.includes(kind)),
    on: () => true,
    async run(model, { id }, kind, gracePeriod) {
      const addresses = addressSetsOf(model.setup).flat();
      // With both the inode number and the address of a sandbox, a netns that only a process holds passes for it.
      const sparedInodes = CARRIERS.includes(kind) ? sandboxesOnRecord(model).map(({ inode }) => inode) : [];
      await assertNoVerdictChanges(model, gracePeriod, () =>
        model.node.addBystander(kind, { addresses, id, sparedInodes }),
      );
      model.bystanders.push(kind);
      model.count(kind);
    },
  },
  takeBystandersAway: {
    weight: 2,
    args: [anyGracePeriod],
    when: (model) => model.bystanders.length > 0,
    async run(model, _, gracePeriod) {
      await assertNoVerdictChanges(model, gracePeriod, () => model.node.removeBystanders());
      model.bystanders = [];
    },
  },
};
