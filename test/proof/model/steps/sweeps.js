// Sweeps that start late, stop in the middle, stall or are killed. The history goes on beside one that has stopped.
import fc from "fast-check";
import { exists, keepsRecord } from "../sandbox.js";
import { add, anyTraits, del, hasNamesake, onSimulated, startPod } from "./actions.js";

const anyPause = fc.oneof(fc.nat(25), fc.constantFrom("start", "listed", "flock", "umount", "portmap"));
const anyFate = fc.oneof(
  fc.record({ how: fc.constantFrom("slow", "slow", "slow", "stalled", "taken for dead"), at: anyPause }),
  // A kill can also come between any two changes on the disk.
  fc.record({ how: fc.constant("killed"), at: fc.nat(90) }),
);

const isCalm = (model) => onSimulated(model) && !model.node.isSweeping();
const isLeaked = (sandbox, model) =>
  sandbox.phase === "dead" && sandbox !== model.stuck && !hasNamesake(sandbox, model) && model.hasLease(sandbox);

function meet(model, fate) {
  model.count(`sweepers ${fate.how}`);
  return { fate };
}

export const SWEEPS = {
  addWithFate: {
    weight: 4,
    args: [anyTraits, anyFate],
    // With no side store an ADD has one look, and fails if that is killed.
    when: (model) => isCalm(model) && !model.damage,
    run: (model, _, traits, fate) => add(model, traits, meet(model, fate)),
  },
  sweepWithFate: {
    weight: 4,
    args: [anyFate],
    when: isCalm,
    run: (model, _, fate) => model.call("GC", undefined, meet(model, fate)),
  },
  finishSweep: {
    weight: 20,
    when: (model) => model.node.hasPausedSweep(),
    run: (model) => model.node.finishSweeps(),
  },
  // The runtime's DEL comes after all, and the address or the ID goes to a new sandbox.
  delAndAddDuringSweep: {
    weight: 4,
    args: [anyTraits, anyPause, fc.boolean()],
    when: isCalm,
    on: isLeaked,
    async run(model, sandbox, traits, at = "listed", isIdBack = false) {
      await model.call("GC", undefined, { fate: { how: "slow", at } });
      await del(model, sandbox, "ours");
      await add(
        model,
        isIdBack && !sandbox.leavesShim ? { ...traits, id: sandbox.id, kind: "tool", isWired: true } : traits,
      );
      await model.node.finishSweeps();
    },
  },
  // Another network's sweep takes the ghost first.
  loseGhostDuringAdd: {
    weight: 8,
    args: [anyTraits],
    when: isCalm,
    on: (sandbox, model) =>
      sandbox.phase === "ghost" && sandbox.hasOutlivedAsker && keepsRecord(sandbox) && model.isRuntimeUp,
    run(model, ghost, traits) {
      const meanwhile = () => model.node.destroy(Object.assign(ghost, { phase: "dead" }));
      return add(model, traits, { fate: { how: "slow", at: "flock", meanwhile } });
    },
  },
  // Its grace period is over, and the runtime has answered without it, when its process starts after all.
  startDuringSweep: {
    weight: 3,
    when: (model) => isCalm(model) && model.sandboxes.filter(({ phase }) => phase === "starting").length === 1,
    on: (sandbox) => exists(sandbox) && sandbox.phase === "starting",
    async run(model, sandbox) {
      await model.call("GC", undefined, { gracePeriod: 0, fate: { how: "slow", at: "listed" } });
      await startPod(model, sandbox);
      await model.node.finishSweeps();
    },
  },
};
