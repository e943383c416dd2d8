// What goes wrong with the store, the tools and the link, and its repair.
import fc from "fast-check";
import { mayLoseSideStore, staysWithinLimits } from "../limits.js";
import { exists } from "../sandbox.js";
import { addressSetsOf } from "../setup.js";
import { hasNamesake, inPhase, onSimulated } from "./actions.js";

const LOSSES = ["files", "directory", "store", "everything"];

function afterLoss(sandbox, extent) {
  return {
    loss: LOSSES[Math.max(LOSSES.indexOf(extent), LOSSES.indexOf(sandbox.loss))],
    hasLostLease: true,
    hasLostRecord: sandbox.hasLostRecord || extent === "store" || extent === "everything",
    isCached: sandbox.isCached && extent !== "everything",
  };
}

const withoutRecord = () => ({ hasLostRecord: true });
const afterDamage = (how) => (how === "read-only" ? () => ({}) : withoutRecord);

function change(model, each) {
  for (const sandbox of model.sandboxes) Object.assign(sandbox, each(sandbox));
  model.hasInventory = false;
  if (each({}).hasLostRecord) Object.assign(model, { isNodeNoted: false, isUplinkNoted: false });
}

export const TROUBLES = {
  deleteStore: {
    weight: 4,
    args: [fc.constantFrom(...LOSSES)],
    when: (model, extent) =>
      !model.stuck && !model.damage && staysWithinLimits(model, { each: (sandbox) => afterLoss(sandbox, extent) }),
    async run(model, _, extent) {
      for (const sandbox of model.sandboxes) model.noteUnlinked(sandbox);
      await model.node.deleteStore(extent);
      change(model, (sandbox) => afterLoss(sandbox, extent));
    },
  },
  corruptRecords: {
    weight: 1,
    args: [fc.constantFrom("links", "folder", "text")],
    when: (model) =>
      onSimulated(model) &&
      !model.damage &&
      mayLoseSideStore(model) &&
      staysWithinLimits(model, { node: { damage: "corrupt" }, each: withoutRecord }),
    run(model, _, how) {
      model.node.corruptRecords(how);
      change(model, withoutRecord);
    },
  },
  damageSideStore: {
    weight: 2,
    args: [fc.constantFrom("read-only", "read-only", "a file in its place", "a folder in the records' place")],
    when: (model, damage) =>
      onSimulated(model) &&
      !model.damage &&
      mayLoseSideStore(model) &&
      staysWithinLimits(model, { node: { damage }, each: afterDamage(damage) }),
    run(model, _, damage) {
      model.node.damageSideStore(damage);
      model.damage = damage;
      change(model, afterDamage(damage));
    },
  },
  repairSideStore: {
    weight: 8,
    when: (model) => model.damage !== undefined,
    run(model) {
      model.node.repairSideStore(model.damage);
      model.damage = undefined;
    },
  },
  breakTool: {
    weight: 4,
    args: [
      fc.constantFrom("ip", "ip", "nsenter", "umount", "flock", "portmap", "iptables", "probe", "proc", "cache"),
      fc.constantFrom("fails", "fails", "hangs", "cannot"),
    ],
    when: (model, tool, fault) =>
      onSimulated(model) &&
      staysWithinLimits(model, { node: { brokenTools: new Map(model.brokenTools).set(tool, fault) } }),
    run(model, _, tool, fault) {
      model.node.world.brokenTools.set(tool, fault);
      model.brokenTools.set(tool, fault);
    },
  },
  repairTools: {
    weight: 8,
    when: (model) => model.brokenTools.size > 0,
    run(model) {
      model.node.world.brokenTools.clear();
      model.brokenTools.clear();
    },
  },
  makeLeaseImmutable: {
    weight: 2,
    when: (model) => onSimulated(model) && !model.stuck,
    on: (sandbox, model) => inPhase("dead")(sandbox) && !hasNamesake(sandbox, model) && model.hasLease(sandbox),
    run(model, sandbox) {
      for (const address of sandbox.addresses) model.node.setImmutable(address, true);
      model.stuck = sandbox;
    },
  },
  makeLeaseMutable: {
    weight: 4,
    when: (model) => model.stuck !== undefined,
    run(model) {
      for (const address of model.stuck.addresses) model.node.setImmutable(address, false);
      model.stuck = undefined;
    },
  },
  addUplinkVeth: {
    weight: 1,
    when: (model) => onSimulated(model) && !model.hasUplinkVeth,
    run(model) {
      model.node.addUplinkVeth();
      model.hasUplinkVeth = true;
    },
  },
  switchProxyArp: {
    weight: 1,
    when: onSimulated,
    run: (model) => (model.node.world.hasProxyArp = model.hasProxyArp = !model.hasProxyArp),
  },
  // Only `probe: "always"` promises to find a machine that takes an address of the range for itself.
  switchLanHost: {
    weight: 2,
    when: (model) => onSimulated(model) && model.setup.keys.includes("probe") && model.setup.wiring !== "ptp",
    run(model) {
      const leases = model.node.leases();
      const isVacant = (address) =>
        !leases[address] && !model.sandboxes.some((sandbox) => exists(sandbox) && sandbox.addresses.includes(address));
      const taken = model.lanHosts.size > 0 ? [] : addressSetsOf(model.setup)[0].filter(isVacant).slice(0, 1);
      for (const address of taken) model.onceUnaccounted.add(address);
      model.node.world.lanHosts = model.lanHosts = new Set(taken);
    },
  },
};
