// From the verdict to what is done about it. Nothing else decides a lease's fate. docs/reclaiming.md has the table.
import type { ReclaimMode } from "../core/config.ts";
import { anyOf, type Evidence, type Sign } from "./evidence.ts";
import { isReclaimable, type Verdict } from "./verdict.ts";

/** `routine`: an ADD that has a free address. `request`: sweep or GC. `shortage`: an ADD that would otherwise fail. */
export type Trigger = "routine" | "request" | "shortage";

export interface Policy {
  readonly trigger: Trigger;
  readonly mode: ReclaimMode;
}

/**
 * A lease has its `file`, or somebody deleted that. Its address is then `in-use`; or `unclear`, since a tool failed;
 * or `hidden` from this caller; or hidden but `silent` on the link; or `unused`, as after host-local's DEL.
 */
export type FileState = "file" | "in-use" | "unclear" | "hidden" | "silent" | "unused";

export interface Action {
  /**
   * `keep`: change nothing. `restore`: put the deleted file back. `free`: fence the sandbox, and remove its lease and what
   * else it left. `forget`: let the deletion stand. `clear`: forget, and remove what else it left.
   */
  readonly kind: "keep" | "restore" | "free" | "forget" | "clear";
  /** Why a lease that is dead, a ghost or deleted stays all the same. */
  readonly obstacle?: string | undefined;
}

export function decide(verdict: Verdict, fileState: FileState, { trigger, mode }: Policy): Action {
  if (fileState === "unused") return { kind: verdict.state === "dead" && mode === "on" ? "clear" : "forget" };
  if (fileState === "hidden") return { kind: "keep" };
  if (fileState === "unclear") {
    return { kind: "keep", obstacle: "its file was deleted, and a tool that would tell if it is in use failed" };
  }
  // host-local would give this address, and the link says that it is not in use.
  if (fileState === "silent") return { kind: trigger === "shortage" ? "forget" : "keep" };

  const kind = fileState === "file" ? "keep" : "restore";
  if (!isReclaimable(verdict)) return { kind };
  if (verdict.when === "request" && trigger === "routine") {
    return { kind, obstacle: "it is freed by sweep or GC, or when an ADD would otherwise fail" };
  }
  return mode === "on" ? { kind: "free" } : { kind, obstacle: `reclaim is "${mode}"` };
}

export interface Deletion {
  /** The whole directory went, so this was no DEL. */
  readonly isDirectoryLost: boolean;
  /** libcni still has its entry, which a runtime's DEL removes. */
  readonly isCached: boolean;
  /** The verb of a plugin that is at work on the container. */
  readonly runningVerb: string | undefined;
  /** The link was asked, and nobody answered. */
  readonly isSilent: boolean;
  /** Its interface may be in a netns that cannot be found, and the link did not rule that out. */
  readonly mayBeOutOfSight: boolean;
}

/** A deleted lease comes back only on a sign that its address is in use. A tool that fails is no such sign. */
export function stateOfDeleted(evidence: Evidence, deletion: Deletion): FileState {
  const { wire, owner, isPresent, holder, hidden, sandbox, isFromOtherBoot } = evidence;
  if (deletion.runningVerb !== undefined) return deletion.runningVerb === "DEL" ? "unused" : "in-use";
  if (wire.seen === "yes") return "in-use";
  const remains: Sign = anyOf(isPresent, holder, owner);
  if (deletion.isDirectoryLost && (sandbox === "vm" || (remains.seen === "yes" && !isFromOtherBoot))) return "in-use";
  if (hidden !== undefined) return deletion.isSilent ? "silent" : "hidden";
  if (wire.seen === "no" || isFromOtherBoot) return "unused";
  if (owner.seen === "yes" || (isPresent.seen !== "no" && deletion.isCached)) return "in-use";
  return remains.seen !== "no" || deletion.mayBeOutOfSight ? "unclear" : "unused";
}
