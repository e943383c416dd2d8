// When an ADD may be refused: never where host-local has an unused address to give, and never for a leaked one.
import assert from "node:assert/strict";
import { isImpersonated } from "./limits.js";
import { exists, keepsRecord } from "./sandbox.js";
import { addressSetsOf, ON_REQUEST } from "./setup.js";

const LONGEST_DELAY_SECONDS = 2;

/** For each range set, the addresses that would serve this sandbox. */
function choicesOf({ setup }, { request }) {
  const isGiven = (address) => address !== ON_REQUEST || !setup.keys.includes("onRequest");
  return addressSetsOf(setup).map((set) => (set.includes(request) ? [request] : set.filter(isGiven)));
}

function canServe(model, sandbox, isObtainable) {
  return choicesOf(model, sandbox).every((set) =>
    set.some((address) => !model.lanHosts.has(address) && isObtainable(address)),
  );
}

/** An ADD waits to learn whether its address is in use, or whether its pod's last address can be had. */
function mayHaveToWait({ hasInventory, setup, sandboxes, everUnlinked, brokenTools, damage, node }, { id, podName }) {
  const isAsking = setup.keys.includes("probe") && ["ip", "probe"].some((tool) => brokenTools.get(tool) === "hangs");
  const earlier = [...sandboxes, ...everUnlinked];
  const isComingBack = earlier.some(
    (other) => other.id === id || (setup.keys.includes("sticky") && other.podName === podName),
  );
  // With no side store it takes host-local's lock, which a sweep may hold.
  return !hasInventory || isAsking || isComingBack || (damage !== undefined && node.isSweeping());
}

/** Taken before the ADD. `isPlain` is that it takes no sweep to tell that the address is unused. */
export function prospectOf(model, sandbox) {
  const leases = model.node.leases();
  const holders = (address) => model.sandboxes.filter((other) => other.addresses.includes(address));
  const onRecord = (address) => [...model.everUnlinked].filter((other) => other.addresses.includes(address));
  // What was seen in use is forgotten only by a sweep that can see.
  const isRemembered = (address) => model.onceUnaccounted.has(address) || model.wasMisled || model.mayMislead();
  const isUnused = (address) =>
    !(address in leases) &&
    // No host port may lead to the next owner, and only a working tool can tell that a deleted lease is unused.
    !(model.unlinked.has(address) && model.brokenTools.size > 0) &&
    (model.canSee() || !isRemembered(address)) &&
    !holders(address).some(exists) &&
    !onRecord(address).some((other) => isImpersonated(model, other));
  const isPlain = (address) => isUnused(address) && !model.unlinked.has(address) && !isRemembered(address);
  const isDuplicate = Object.values(leases).includes(`${sandbox.id}\r\neth0`);
  const ownUnlinked = [...model.unlinked].filter(([, { id }]) => id === sandbox.id).map(([address]) => address);
  // A deleted lease is put back unless its address is seen to be unused, and the same ID is then a duplicate.
  const mayBeDuplicate = ownUnlinked.some((address) => model.brokenTools.size > 0 || model.lanHosts.has(address));
  return {
    mayHaveToWait: mayHaveToWait(model, sandbox),
    hasUnused: !isDuplicate && !mayBeDuplicate && canServe(model, sandbox, isUnused),
    isPlain: !isDuplicate && ownUnlinked.length === 0 && canServe(model, sandbox, isPlain),
  };
}

/** A veth that leads out of sight may belong to any lease whose own veth is not on record. */
function hasUntracedVeth({ sandboxes, hasUplinkVeth, isUplinkNoted }, sandbox) {
  const mayOwnUplink = hasUplinkVeth && !(isUplinkNoted && keepsRecord(sandbox));
  return mayOwnUplink || sandboxes.some((other) => exists(other) && other.holder === "socket" && !other.isCached);
}

/** Whether the rules leave no doubt that this sandbox's address can be taken. */
function isReclaimable(model, sandbox, { gracePeriod }) {
  const { phase, kind, isCached, isWired } = sandbox;
  const isOurs = keepsRecord(sandbox);
  if (kind === "vm" || sandbox === model.stuck) return false;
  if (sandbox.addresses.some((address) => model.lanHosts.has(address))) return false;
  if (sandbox.hasHostPort && model.brokenTools.has("portmap")) return false;
  if (phase === "ghost") {
    const cannotBeStarting = gracePeriod === 0 || (isOurs && sandbox.hasOutlivedAsker);
    return model.isRuntimeUp && cannotBeStarting && (isOurs || (isCached && isWired));
  }
  if (phase !== "dead") return false;
  if (isOurs && sandbox.isFromOtherBoot) return true;
  if (sandbox.leavesShim && !model.isRuntimeUp) return false;
  if (model.sandboxes.some((other) => other !== sandbox && exists(other) && other.id === sandbox.id)) return false;
  return !isImpersonated(model, sandbox) && ((isCached && isWired) || !hasUntracedVeth(model, sandbox));
}

export function assertPrompt(model, prospect, { seconds = 0 }) {
  if (!prospect.isPlain || prospect.mayHaveToWait) return;
  assert.ok(seconds <= LONGEST_DELAY_SECONDS, `worse than host-local: an ADD with a free address took ${seconds} s`);
  if (seconds > 1) model.count("ADDs that a tool held up");
}

export function assertRightToRefuse(model, sandbox, prospect, { error }, options) {
  const { code, msg, details } = error;
  model.count(`refused with ${code}`);
  if (sandbox.maker === "host-local" || model.isNodeMistaken) return;
  // Only a sweep can tell whether a record with no file stands for host-local's DEL, and a VM's ADD takes no risk.
  const isServable = model.brokenTools.has("cache") || sandbox.kind === "vm" ? prospect.isPlain : prospect.hasUnused;
  assert.ok(!isServable, `worse than host-local: ${msg}: ${details}`);

  const canReclaim =
    !model.damage &&
    [...model.brokenTools].every(([tool, fault]) => tool === "portmap" || (tool === "umount" && fault === "fails"));
  if (!canReclaim || model.wasMisled || sandbox.kind === "vm" || options.reclaim) return;
  assert.ok([100, 101, 102].includes(code), `a pod waits for a leaked address, or got the wrong code: ${msg}`);
  const leases = model.node.leases();
  // A deleted lease is put back if its address seems to be in use. It is then judged with no cache entry.
  const deleted = [...model.everUnlinked].filter(({ phase }) => phase === "deleted");
  const claimants = [...model.sandboxes, ...deleted.map((each) => ({ ...each, phase: "dead" }))];
  const isPortStuck = (deleted) => deleted?.hasHostPort && model.brokenTools.has("portmap");
  if ([...model.unlinked.values()].some(isPortStuck)) return;
  const isObtainable = (address) =>
    claimants
      .filter((other) => (exists(other) ? other.addresses : model.leasedAddresses(other, leases)).includes(address))
      .every((other) => isReclaimable(model, other, options));
  const held = Object.keys(leases).filter((address) => leases[address] === `${sandbox.id}\r\neth0`);
  assert.ok(
    !(held.every(isObtainable) && canServe(model, sandbox, isObtainable)),
    `a pod waits for a leaked address: ${msg}: ${details}`,
  );
}
