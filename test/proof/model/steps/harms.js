// Places where the living look dead from the node: other machines, other networks, VMs, reservations and a suspend.
import assert from "node:assert/strict";
import { answers, exists, keepsRecord } from "../sandbox.js";
import { addressSetsOf } from "../setup.js";
import { onSimulated } from "./actions.js";

const isHealthy = (model) =>
  onSimulated(model) && !model.damage && model.brokenTools.size === 0 && !model.node.isSweeping() && model.hasInventory;

const allAnswer = (model) =>
  model.sandboxes.filter(exists).every((sandbox) => answers(sandbox) && !sandbox.lacksIpv6 && model.hasLease(sandbox));

/** An ADD that is none of the node's pods, and its DEL. */
async function visit(model, id, options) {
  const visitor = { ...model.newSandbox({ id, kind: "tool" }), netns: "/etc/passwd" };
  const { addresses } = await model.call("ADD", visitor, options);
  await model.check();
  for (const address of addresses) model.assertFree(address);
  await model.settle();
  await model.call("DEL", visitor, options);
}

async function assertOutlivesSweep(model, address, what) {
  const before = model.node.leases()[address];
  await model.call("GC");
  assert.equal(model.node.leases()[address], before, `${what} lost its lease on ${address}`);
}

export const HARMS = {
  addFromOtherMachine: {
    weight: 20,
    when: (model) =>
      isHealthy(model) && model.setup.wiring === "macvlan" && allAnswer(model) && model.sandboxes.every(keepsRecord),
    async run(model) {
      // It frees the dead, but cannot delete their rules on this node.
      for (const sandbox of model.sandboxes.filter((each) => !exists(each))) sandbox.hasLostLease = true;
      await visit(model, "of-another-machine", { view: "machine" });
      Object.assign(model, { isNodeNoted: false, isUplinkNoted: false });
    },
  },
  addUnderOtherName: {
    weight: 3,
    when: (model) => isHealthy(model) && allAnswer(model),
    run: (model) => visit(model, "of-another-network", { name: "other" }),
  },
  pauseVmOfHostLocal: {
    weight: 1,
    when: (model) => isHealthy(model) && model.unlinked.size === 0 && model.sandboxes.every(({ loss }) => !loss),
    async run(model) {
      const vm = { id: "vm-db", netns: "/dev/null" };
      const { addresses } = await model.call("ADD", vm, { maker: "host-local" });
      for (const address of addresses) await assertOutlivesSweep(model, address, "a paused VM");
      await model.call("DEL", vm);
    },
  },
  reserveByHand: {
    weight: 1,
    when: (model) => isHealthy(model) && model.unlinked.size === 0 && model.sandboxes.every(({ loss }) => !loss),
    async run(model) {
      const address = addressSetsOf(model.setup)[0].find((each) => !(each in model.node.leases()));
      if (address === undefined) return;
      model.node.touch(address);
      await assertOutlivesSweep(model, address, "a reservation");
      await model.node.release(model.config(), address, { mustGo: true });
    },
  },
  releaseVmThatAnswers: {
    weight: 8,
    when: (model) => isHealthy(model) && model.setup.wiring !== "ptp" && model.lanHosts.size === 0,
    on: (sandbox, model) => sandbox.kind === "vm" && model.hasLease(sandbox),
    async run(model, { addresses: [address] }) {
      model.lanHosts.add(address);
      model.node.world.lanHosts = model.lanHosts;
      await model.node.release(model.config(), address);
      model.lanHosts.clear();
    },
  },
  suspend: { weight: 1, when: onSimulated, run: (model) => model.node.suspend(2e6) },
};
