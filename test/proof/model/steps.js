// The things that can happen to a node. Each step says which sandboxes it can happen to.
import assert from "node:assert/strict";
import fc from "fast-check";
import { idOf } from "../../testbed/network.js";
import { exists, isLiving } from "./model.js";

const inPhase =
  (...phases) =>
  (sandbox) =>
    sandbox.kind !== "vm" && phases.includes(sandbox.phase);
const often = fc.constantFrom(true, true, false);
const seldom = fc.constantFrom(false, false, false, true);

async function finishChain(model, sandbox) {
  await model.node.finishChain(sandbox);
  sandbox.phase = sandbox.kind === "cri" ? "starting" : "running";
}

async function startPod(model, sandbox) {
  await model.node.startProcess(sandbox);
  Object.assign(sandbox, { phase: "running", hasProcess: true });
}

async function add(model, traits, { isImpatient, stage = 2, ...options } = {}) {
  const sandbox = model.newSandbox({
    ...traits,
    kind: traits.kind === "cri" && !model.isRuntimeUp ? "tool" : traits.kind,
  });
  await model.node.create(sandbox);
  const callOptions = { ...options, maker: sandbox.maker, gracePeriod: model.gracePeriod(isImpatient) };
  const answer = await model.call("ADD", sandbox, callOptions);
  if (answer.error) {
    model.check();
    model.assertRightToRefuse(sandbox, answer, callOptions);
    return model.node.destroy(sandbox);
  }
  model.count("addresses given");
  // A fence comes before the address is given, so the ghosts are looked at first.
  model.check();
  model.sandboxes.push(
    Object.assign(sandbox, { address: answer.address, phase: sandbox.kind === "vm" ? "running" : "adding" }),
  );
  if (sandbox.kind === "vm") return;
  await model.node.startPlugin(sandbox);
  if (stage > 0) await finishChain(model, sandbox);
  if (stage > 1 && sandbox.kind === "cri") await startPod(model, sandbox);
}

async function del(model, sandbox, maker) {
  const namesake = model.sandboxes.find(
    (other) => other !== sandbox && other.id === sandbox.id && other.phase !== "deleted",
  );
  if (exists(sandbox)) await model.node.destroy(sandbox);
  sandbox.phase = "deleted";
  if (!namesake) await model.node.forgetCache(sandbox);
  assert.equal((await model.call("DEL", sandbox, { maker })).status, 0);
  if (!namesake) assert.ok(!model.hasLease(sandbox), `DEL left the lease of ${sandbox.name}`);
}

async function die(model, sandbox) {
  await model.node.destroy(sandbox);
  // A chain that never finished leaves no cache entry.
  Object.assign(sandbox, { isCached: sandbox.isCached && sandbox.phase !== "adding", phase: "dead" });
}

async function haunt(model, sandbox) {
  await model.node.stopProcess(sandbox);
  Object.assign(sandbox, { phase: "ghost", hasProcess: false });
}

const canHaunt = (sandbox) =>
  sandbox.kind === "cri" && !sandbox.holder && inPhase("starting", "running", "idle")(sandbox);
const hasNamesake = (sandbox, { sandboxes }) => sandboxes.some((other) => other !== sandbox && other.id === sandbox.id);

const traits = fc.record({
  kind: fc.constantFrom("cri", "cri", "cri", "tool"),
  isWired: often,
  isCached: often,
  showsId: fc.boolean(),
  maker: fc.constant("ours"),
});
const addOptions = fc.record({ isImpatient: fc.boolean(), stage: fc.constantFrom(0, 1, 2, 2, 2) });

export const STEPS = {
  add: { weight: 16, args: [traits, addOptions], run: (model, _, ...args) => add(model, ...args) },
  addVm: { weight: 1, run: (model) => add(model, { kind: "vm", maker: "ours" }) },
  addByHostLocal: {
    weight: 6,
    args: [traits, addOptions],
    // host-local knows only the lease files, and duplicates an address that has none.
    when: (model) => model.sandboxes.filter(exists).every((sandbox) => model.hasLease(sandbox)),
    run: (model, _, own, options) => add(model, { ...own, isWired: true, maker: "host-local" }, options),
  },
  addSameIdAgain: {
    weight: 2,
    on: (sandbox, model) => inPhase("dead")(sandbox) && !hasNamesake(sandbox, model),
    run: (model, { id, isCached }) => add(model, { id, isCached, kind: "tool", isWired: true, maker: "ours" }),
  },
  addFromHiddenView: {
    weight: 2,
    async run(model) {
      const caller = { id: idOf("blind"), netns: "/etc/passwd" };
      model.hadBlindCall = true;
      const { address } = await model.call("ADD", caller, { isBlind: true, gracePeriod: 0 });
      assert.ok(
        !model.sandboxes.some((sandbox) => isLiving(sandbox) && sandbox.address === address),
        `${address} has two owners`,
      );
      await model.call("DEL", caller);
    },
  },
  proceed: {
    weight: 4,
    on: inPhase("adding", "starting"),
    run: (model, sandbox) => (sandbox.phase === "adding" ? finishChain : startPod)(model, sandbox),
  },
  del: {
    weight: 7,
    args: [seldom],
    on: isLiving,
    run: (model, sandbox, isByHostLocal) => del(model, sandbox, isByHostLocal ? "host-local" : "ours"),
  },
  lateDel: {
    weight: 3,
    // When an ID comes back, its two DELs can be told apart only by a recorded netns that carries the address.
    on: (sandbox, { sandboxes }) =>
      sandbox.phase === "dead" &&
      sandboxes.every(
        (other) =>
          other === sandbox || other.id !== sandbox.id || (isLiving(other) && !other.holder && !other.hasLostLease),
      ),
    run: (model, sandbox) => del(model, sandbox, "ours"),
  },
  dieWithNoDel: { weight: 7, on: (sandbox) => sandbox.kind !== "vm" && exists(sandbox), run: die },
  becomeGhost: { weight: 4, on: canHaunt, run: haunt },
  loseProcess: {
    weight: 2,
    on: (sandbox) => canHaunt(sandbox) && sandbox.phase === "running" && !sandbox.isForgotten,
    run: (model, sandbox) => haunt(model, sandbox).then(() => (sandbox.phase = "idle")),
  },
  beForgottenByRuntime: {
    weight: 2,
    on: (sandbox) => sandbox.hasProcess && isLiving(sandbox),
    run: (_, sandbox) => (sandbox.isForgotten = true),
  },
  losePath: {
    weight: 3,
    args: [fc.constantFrom("descriptor", "socket")],
    on: (sandbox) => inPhase("running")(sandbox) && !sandbox.holder,
    async run(model, sandbox, choice) {
      // A socket leaves no sign but the veth.
      sandbox.holder = sandbox.hasProcess ? "process" : sandbox.isWired ? choice : "descriptor";
      await model.node.deletePath(sandbox, sandbox.holder);
    },
  },
  stopRuntime: {
    weight: 2,
    args: [seldom],
    when: (model) => model.isRuntimeUp,
    async run(model, _, isLikeMicrok8s) {
      for (const sandbox of model.sandboxes.filter(({ kind }) => kind === "cri")) {
        if (sandbox.phase === "adding") await finishChain(model, sandbox);
        if (sandbox.phase === "starting" || (isLikeMicrok8s && canHaunt(sandbox))) await haunt(model, sandbox);
        sandbox.hasOutlivedAsker = model.node.isSimulated;
      }
      await model.node.stopRuntime();
      model.isRuntimeUp = false;
    },
  },
  startRuntime: {
    weight: 5,
    when: (model) => !model.isRuntimeUp,
    async run(model) {
      await model.node.startRuntime();
      model.isRuntimeUp = true;
    },
  },
  reboot: {
    weight: 1,
    async run(model) {
      await model.node.reboot();
      for (const sandbox of model.sandboxes.filter(({ kind, phase }) => kind !== "vm" && phase !== "deleted")) {
        Object.assign(sandbox, {
          isCached: sandbox.isCached && sandbox.phase !== "adding",
          phase: "dead",
          isFromOtherBoot: true,
        });
      }
      Object.assign(model, { isRuntimeUp: true, hadBlindCall: false });
    },
  },
  deleteStore: {
    weight: 3,
    args: [fc.constantFrom("files", "directory", "store", "everything")],
    // A sandbox with no address on any interface can be known only by its record.
    when: (model, extent) =>
      model.sandboxes.filter(exists).every(({ maker, hasLostRecord, isWired, phase }) => {
        const keepsRecord = maker === "ours" && !hasLostRecord;
        if (extent === "files") return keepsRecord && isWired;
        return (isWired && phase !== "adding") || (extent === "directory" && keepsRecord);
      }),
    async run(model, _, extent) {
      await model.node.deleteStore(extent);
      for (const sandbox of model.sandboxes) {
        Object.assign(sandbox, { isLeaseless: true, hasLostLease: true });
        if (extent === "store" || extent === "everything") sandbox.hasLostRecord = true;
        if (extent === "everything") sandbox.isCached = false;
      }
    },
  },
  sweep: {
    weight: 2,
    args: [fc.boolean()],
    run: (model, _, isImpatient) => model.call("GC", undefined, { gracePeriod: model.gracePeriod(isImpatient) }),
  },
  passTime: { weight: 1, when: (model) => model.node.isSimulated, run: (model) => model.node.passTime(100) },
  delAndAddDuringSweep: {
    weight: 3,
    args: [traits],
    when: (model) => model.node.isSimulated,
    on: (sandbox, model) => sandbox.phase === "dead" && model.hasLease(sandbox) && !hasNamesake(sandbox, model),
    run: (model, sandbox, own) =>
      model.call("GC", undefined, {
        meanwhile: () => del(model, sandbox, "ours").then(() => add(model, own, { isInterlude: true })),
      }),
  },
};
