// What the steps are made of.
import assert from "node:assert/strict";
import fc from "fast-check";
import { assertPrompt, assertRightToRefuse, prospectOf } from "../refusals.js";
import { exists, isLiving } from "../sandbox.js";
import { ON_REQUEST } from "../setup.js";

export const often = fc.constantFrom(true, true, false);
export const seldom = fc.constantFrom(false, false, false, true);
export const onSimulated = (model) => model.node.isSimulated;

export const inPhase =
  (...phases) =>
  (sandbox) =>
    sandbox.kind !== "vm" && phases.includes(sandbox.phase);

export const hasNamesake = (sandbox, { sandboxes }) =>
  sandboxes.some((other) => other !== sandbox && other.id === sandbox.id);

export const anyTraits = fc.record({
  kind: fc.constantFrom("cri", "cri", "cri", "tool"),
  isWired: fc.constantFrom(true, true, true, false),
  isCached: often,
  idShownBy: fc.constantFrom("nothing", "cgroup", "shim"),
  leavesShim: fc.boolean(),
  hasOwnStack: seldom,
  hasHostPort: seldom,
  isPortOfRuntime: fc.boolean(),
  isVethNamedForPod: fc.boolean(),
  podName: fc.constantFrom("a", "b", "c", undefined),
  isRequesting: seldom,
});
export const anyAddOptions = fc.record({ isImpatient: fc.boolean(), stage: fc.constantFrom(0, 1, 2, 2, 2) });

/** Calico names a veth after the pod. The next sandbox takes that name, but never from one that lives. */
function vethNameFor({ setup, sandboxes }, podName) {
  const name = `cali-${podName}`;
  const isTaken = sandboxes.some((other) => other.vethName === name && isLiving(other));
  return setup.wiring === "ptp" && podName && !isTaken ? name : undefined;
}

/** Drops the traits that do not fit the others, or the node. */
function fitted(model, { maker = "ours", hasOwnStack, isRequesting, isVethNamedForPod, ...traits }) {
  const { isSimulated } = model.node;
  const kind = traits.kind === "cri" && !model.isRuntimeUp ? "tool" : traits.kind;
  const hasLostRecord = maker === "ours" && model.damage !== undefined;
  const isWired = traits.isWired || maker !== "ours" || hasLostRecord;
  return {
    ...traits,
    ...{ kind, maker, isWired, hasLostRecord },
    stack: isSimulated && hasOwnStack && isWired && kind === "cri" ? "own" : "kernel",
    leavesShim: isSimulated && traits.leavesShim && traits.idShownBy === "shim" && kind === "cri",
    hasHostPort: isSimulated && traits.hasHostPort,
    isPortOfRuntime: traits.isPortOfRuntime && kind === "cri",
    vethName: isWired && isVethNamedForPod ? vethNameFor(model, traits.podName) : undefined,
    request: isRequesting && model.setup.keys.includes("onRequest") ? ON_REQUEST : undefined,
  };
}

export async function finishChain(model, sandbox) {
  await model.node.finishChain(sandbox);
  sandbox.phase = sandbox.kind === "cri" ? "starting" : "running";
}

export async function startPod(model, sandbox) {
  await model.node.startProcess(sandbox);
  Object.assign(sandbox, { phase: "running", hasProcess: true });
}

function assertFitToGive(model, sandbox, address) {
  model.assertFree(address);
  if (sandbox.maker !== "ours") return;
  const isSetAside = address === ON_REQUEST && model.setup.keys.includes("onRequest");
  assert.ok(!isSetAside || sandbox.request === address, `${address} was given with no request`);
  const canAsk = model.brokenTools.size === 0;
  assert.ok(!(canAsk && model.lanHosts.has(address)), `${address} has two owners: a machine on the link has it`);
  const earlier = model.sandboxes.find(
    (other) => other.hasHostPort && other.addresses.includes(address) && !other.hasLostLease && other.id !== sandbox.id,
  );
  const isInherited = earlier && !model.isNodeMistaken && model.node.hasHostPort(earlier, address);
  assert.ok(!isInherited, `${address} still gets the host port of ${earlier?.name}`);
}

/** `stage` is how far the sandbox gets: 0 is `adding`, 1 `starting` and 2 `running`. */
export async function add(model, traits, { isImpatient, stage = 2, ...options } = {}) {
  const sandbox = model.newSandbox(fitted(model, traits));
  for (const ghost of model.sandboxes.filter((other) => other.vethName && other.vethName === sandbox.vethName)) {
    model.node.deleteVeth(ghost);
    Object.assign(ghost, { isWired: false, vethName: undefined });
  }
  await model.node.create(sandbox);
  const isAlone = !model.node.isSweeping() && !options.fate;
  const prospect = prospectOf(model, sandbox);
  const callOptions = { ...options, maker: sandbox.maker, gracePeriod: model.gracePeriod(isImpatient) };
  const answer = await model.call("ADD", sandbox, callOptions);
  // A fence comes before the address is given, so the ghosts are looked at first.
  await model.check();
  if (answer.error) {
    assertRightToRefuse(model, sandbox, prospect, answer, callOptions);
    return model.node.destroy(sandbox);
  }
  model.count("addresses given");
  if (/as host-local would, with no record/.test(answer.stderr)) model.count("given with no record");
  assertPrompt(model, prospect, answer);
  const hasSwept = sandbox.maker === "ours" && !model.damage && model.brokenTools.size === 0 && isAlone;
  model.isNodeNoted ||= hasSwept;
  model.hasInventory ||= hasSwept && !model.isNodeMistaken;
  for (const address of answer.addresses) assertFitToGive(model, sandbox, address);
  // An inventory that began before this lease was made hears the new sandbox, and cannot tell it from an old one.
  const isBesideInventory = !model.hasInventory && model.node.isSweeping();
  if (isBesideInventory) for (const address of answer.addresses) model.onceUnaccounted.add(address);
  model.sandboxes.push(sandbox);
  Object.assign(sandbox, { addresses: answer.addresses, phase: sandbox.kind === "vm" ? "running" : "adding" });
  if (sandbox.kind === "vm") return;
  await model.node.startPlugin(sandbox);
  if (callOptions.gracePeriod === 0) await model.settle();
  if (stage > 0) await finishChain(model, sandbox);
  if (stage > 1 && sandbox.kind === "cri") await startPod(model, sandbox);
}

export async function del(model, sandbox, maker) {
  const isIdBack = hasNamesake(sandbox, model);
  if (exists(sandbox) && sandbox.hasHostPort) model.node.deleteHostPort(sandbox);
  if (exists(sandbox)) await model.node.destroy(sandbox);
  Object.assign(sandbox, { phase: "deleted", isCached: false });
  model.sandboxes = model.sandboxes.filter((other) => other !== sandbox);
  if (!isIdBack) await model.node.forgetCache(sandbox);
  if (maker !== "ours" || model.damage) model.noteUnlinked(sandbox);
  const { status, stdout } = await model.call("DEL", sandbox, { maker });
  assert.equal(status, 0, `worse than host-local: DEL failed: ${stdout}`);
  if (!isIdBack) assert.deepEqual(model.leasedAddresses(sandbox), [], `DEL left the lease of ${sandbox.name}`);
}

export async function haunt(model, sandbox) {
  await model.node.stopProcess(sandbox);
  Object.assign(sandbox, { phase: "ghost", hasProcess: false });
}
