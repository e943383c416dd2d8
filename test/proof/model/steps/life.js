// The lives of sandboxes, of their runtime and of the node.
import fc from "fast-check";
import { mayBecome } from "../limits.js";
import { exists, isLiving } from "../sandbox.js";
import {
  add,
  anyAddOptions,
  anyTraits,
  del,
  finishChain,
  hasNamesake,
  haunt,
  inPhase,
  onSimulated,
  seldom,
  startPod,
} from "./actions.js";

/** A chain that never finished leaves no cache entry. */
function markDead(sandbox) {
  Object.assign(sandbox, { isCached: sandbox.isCached && sandbox.phase !== "adding", phase: "dead" });
}

const canHaunt = (sandbox, model) =>
  sandbox.kind === "cri" &&
  !sandbox.holder &&
  inPhase("starting", "running", "idle")(sandbox) &&
  (!sandbox.loss || sandbox.stack === "own" || mayBecome(model, sandbox, { phase: "ghost", hasProcess: false }));

/** A socket leaves no sign of a netns but its veth, or its answer. */
function holderFor({ hasProcess, isWired, stack }, choice) {
  if (hasProcess) return "process";
  return isWired && stack === "kernel" ? choice : "descriptor";
}

const deletedBehindOurBack = (model) =>
  [...model.unlinked.values()].find((sandbox) => sandbox.phase === "deleted" && !hasNamesake(sandbox, model));

export const LIFE = {
  add: { weight: 24, args: [anyTraits, anyAddOptions], run: (model, _, ...args) => add(model, ...args) },
  addVm: { weight: 1, when: (model) => !model.damage, run: (model) => add(model, { kind: "vm" }) },
  addByHostLocal: {
    weight: 6,
    args: [anyTraits, anyAddOptions],
    // host-local knows only the lease files, and duplicates an address that has none.
    when(model) {
      const leases = model.node.leases();
      return model.sandboxes.filter(exists).every((sandbox) => model.hasLease(sandbox, leases));
    },
    run: (model, _, traits, options) => add(model, { ...traits, maker: "host-local" }, options),
  },
  addSameIdAgain: {
    weight: 2,
    on: (sandbox, model) =>
      inPhase("dead")(sandbox) && sandbox !== model.stuck && !sandbox.leavesShim && !hasNamesake(sandbox, model),
    run: (model, { id, isCached, hasHostPort }) =>
      add(model, { id, isCached, hasHostPort, kind: "tool", isWired: true }),
  },
  proceed: {
    weight: 4,
    on: inPhase("adding", "starting"),
    run: (model, sandbox) => (sandbox.phase === "adding" ? finishChain : startPod)(model, sandbox),
  },
  del: {
    weight: 8,
    args: [seldom],
    // A VM's DEL that leaves its record behind can pass for a deletion by hand, which is undone.
    on: (sandbox, model) => isLiving(sandbox) && !(sandbox.kind === "vm" && model.damage),
    run: (model, sandbox, isByHostLocal) =>
      del(model, sandbox, isByHostLocal && sandbox.kind !== "vm" ? "host-local" : "ours"),
  },
  lateDel: {
    weight: 4,
    // When an ID comes back, its two DELs can be told apart only by a recorded netns that carries the address.
    on: (sandbox, { sandboxes, stuck, damage }) =>
      sandbox.phase === "dead" &&
      sandbox !== stuck &&
      sandboxes.every(
        (other) =>
          other === sandbox ||
          other.id !== sandbox.id ||
          (isLiving(other) && !other.holder && !other.hasLostLease && !other.hasLostRecord && !damage),
      ),
    run: (model, sandbox) => del(model, sandbox, "ours"),
  },
  delAgain: {
    weight: 2,
    when: (model) => deletedBehindOurBack(model) !== undefined,
    run: (model) => model.call("DEL", deletedBehindOurBack(model)),
  },
  dieWithNoDel: {
    weight: 9,
    on: (sandbox) => sandbox.kind !== "vm" && exists(sandbox),
    async run(model, sandbox) {
      await model.node.destroy(sandbox);
      markDead(sandbox);
    },
  },
  becomeGhost: { weight: 5, on: canHaunt, run: haunt },
  loseProcess: {
    weight: 3,
    on: (sandbox, model) =>
      canHaunt(sandbox, model) &&
      sandbox.phase === "running" &&
      !sandbox.isForgotten &&
      sandbox.stack !== "own" &&
      mayBecome(model, sandbox, { hasProcess: false }),
    run: (model, sandbox) => haunt(model, sandbox).then(() => (sandbox.phase = "idle")),
  },
  beForgottenByRuntime: {
    weight: 2,
    on: (sandbox) => sandbox.hasProcess && isLiving(sandbox),
    run: (_, sandbox) => (sandbox.isForgotten = true),
  },
  losePath: {
    weight: 4,
    args: [fc.constantFrom("descriptor", "socket", "socket")],
    on: (sandbox, model) =>
      inPhase("running")(sandbox) && !sandbox.holder && mayBecome(model, sandbox, { holder: "socket" }),
    async run(model, sandbox, choice) {
      sandbox.holder = holderFor(sandbox, choice);
      await model.node.deletePath(sandbox, sandbox.holder);
    },
  },
  loseAddresses: {
    weight: 2,
    when: onSimulated,
    on: (sandbox, model) =>
      inPhase("running")(sandbox) &&
      sandbox.isWired &&
      sandbox.holder !== "socket" &&
      mayBecome(model, sandbox, { stack: "down" }),
    run(model, sandbox) {
      sandbox.stack = "down";
      model.node.dropAddresses(sandbox, sandbox.addresses);
    },
  },
  loseIpv6: {
    weight: 2,
    when: (model) => model.setup.isDualStack,
    on: (sandbox, model) =>
      inPhase("running")(sandbox) && sandbox.isWired && mayBecome(model, sandbox, { lacksIpv6: true }),
    run(model, sandbox) {
      sandbox.lacksIpv6 = true;
      model.node.dropAddresses(sandbox, sandbox.addresses.slice(1));
    },
  },
  stopRuntime: {
    weight: 2,
    args: [seldom],
    when: (model) => model.isRuntimeUp,
    async run(model, _, isLikeMicrok8s) {
      for (const sandbox of model.sandboxes.filter(({ kind }) => kind === "cri")) {
        if (sandbox.phase === "adding") await finishChain(model, sandbox);
        if (sandbox.phase === "starting" || (isLikeMicrok8s && canHaunt(sandbox, model))) await haunt(model, sandbox);
        sandbox.hasOutlivedAsker = model.node.isSimulated;
      }
      await model.node.stopRuntime();
      model.isRuntimeUp = false;
    },
  },
  startRuntime: {
    weight: 6,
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
      for (const sandbox of model.sandboxes.filter(({ kind }) => kind !== "vm")) {
        markDead(Object.assign(sandbox, { isFromOtherBoot: true, leavesShim: false }));
      }
      Object.assign(model, {
        isRuntimeUp: true,
        isNodeNoted: false,
        isNodeMistaken: false,
        hasUplinkVeth: false,
        isUplinkNoted: false,
        bystanders: [],
        wasMisled: false,
      });
    },
  },
  passTime: { weight: 1, when: onSimulated, run: (model) => model.node.passTime(100) },
};
