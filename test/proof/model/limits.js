// The situations in which the plugin cannot know of a sandbox, and that no history therefore contains.
import { answers, carries, exists, isLiving, keepsRecord } from "./sandbox.js";

/** `loss` is how much of the store was deleted under it, while its lease is not back. */
function isFindable(sandbox, { brokenTools, damage }) {
  const { loss, isWired, holder, hasProcess } = sandbox;
  const hasRecord = keepsRecord(sandbox);
  // With no record, only its interface tells of it.
  if (!hasRecord && !isWired) return false;
  if (sandbox.lacksIpv6 && (loss || !hasRecord)) return false;
  const isKnownById = hasProcess && sandbox.idShownBy !== "nothing" && !loss;
  if (!hasRecord && sandbox.stack === "down" && (!sandbox.isCached || holder) && !isKnownById) return false;
  if (!loss) return true;
  if (loss === "files" && !(hasRecord && isWired)) return false;
  if (damage || brokenTools.has("cache")) return false;
  if (loss === "directory" && hasRecord && !holder) return true;
  const cannotAsk = brokenTools.has("ip") || brokenTools.has("probe");
  if (cannotAsk && loss === "files" && !holder) return answers(sandbox);
  if (cannotAsk) return carries(sandbox) && hasProcess && !brokenTools.has("proc");
  return answers(sandbox) || (hasRecord && sandbox.phase === "adding" && !brokenTools.has("proc"));
}

/** Whether each sandbox could still be known of, after these changes to the node and to the sandboxes. */
export function staysWithinLimits(model, { node = {}, each = () => ({}) }) {
  const after = { ...model, ...node };
  return model.sandboxes.filter(exists).every((sandbox) => isFindable({ ...sandbox, ...each(sandbox) }, after));
}

export const mayBecome = (model, sandbox, change) => isFindable({ ...sandbox, ...change }, model);

/** A stalled sweeper is found by the side store. Without that it keeps host-local's lock, and calls time out. */
export const mayLoseSideStore = ({ node: { world } }) =>
  !world.flock || [...world.plugins.values()].every(({ stalledAt }) => stalledAt === undefined);

/** A container that is younger than a lease of host-local's does not take itself for the node. */
export const knowsItIsContained = (model, view) =>
  view === "container" &&
  !model.isNodeMistaken &&
  model.sandboxes.some((sandbox) => isLiving(sandbox) && !keepsRecord(sandbox) && !sandbox.loss);

/** Any other first caller of a boot is taken for the node. One that sees little learns of a deleted lease only from the link. */
export function canBearNarrowView(model, view) {
  const { sandboxes, isNodeNoted, isNodeMistaken } = model;
  const isNodeKnown = isNodeNoted && !isNodeMistaken;
  if (!isNodeKnown && knowsItIsContained(model, view)) return sandboxes.every(({ loss }) => !loss);
  return sandboxes
    .filter(exists)
    .every((sandbox) => (isNodeKnown || keepsRecord(sandbox)) && (!sandbox.loss || answers(sandbox)));
}

/** A netns that is not seen at a path of its own can pass for a dead sandbox whose inode number it has. */
export function isImpersonated(model, { inode, isCached, isWired }) {
  const { sandboxes, node } = model;
  const isHeld = sandboxes.some((other) => exists(other) && other.inode === inode && (other.holder || !model.canSee()));
  return isHeld || (!(isCached && isWired) && node.isSimulated && node.hasBystanderAt(inode));
}
