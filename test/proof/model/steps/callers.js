// Sweeps on request, and callers that see only a part of the node.
import assert from "node:assert/strict";
import fc from "fast-check";
import { idOf } from "../../../testbed/network.js";
import { canBearNarrowView, knowsItIsContained } from "../limits.js";
import { onSimulated, seldom } from "./actions.js";

export const CALLERS = {
  sweep: {
    weight: 3,
    args: [fc.boolean()],
    run: (model, _, isImpatient) => model.call("GC", undefined, { gracePeriod: model.gracePeriod(isImpatient) }),
  },
  dryRun: {
    weight: 1,
    when: (model) => !model.node.isSweeping(),
    async run(model) {
      const before = model.node.leases();
      await model.call("GC", undefined, { gracePeriod: 0, reclaim: "dry-run" });
      const after = model.node.leases();
      for (const address in before) assert.equal(after[address], before[address], `a dry run freed ${address}`);
    },
  },
  addFromNarrowView: {
    weight: 3,
    args: [fc.constantFrom("PID", "mount", "netns", "container"), seldom],
    when: (model, view, mayBeFirst) =>
      (view === "PID" || onSimulated(model)) && (model.isNodeNoted || mayBeFirst) && canBearNarrowView(model, view),
    async run(model, _, view) {
      const netns = view === "mount" ? "/run/netns/unseen" : "/etc/passwd";
      const caller = { ...model.newSandbox({ id: idOf("narrow"), kind: view === "mount" ? "cri" : "tool" }), netns };
      model.isNodeMistaken ||= !model.isNodeNoted && view !== "mount" && !knowsItIsContained(model, view);
      model.hasInventory &&= model.isNodeNoted;
      const { addresses } = await model.call("ADD", caller, { view, gracePeriod: model.gracePeriod(true) });
      await model.check();
      for (const address of addresses) model.assertFree(address);
      await model.call("DEL", caller);
    },
  },
};
