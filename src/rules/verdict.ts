// From the signs to the verdict. It reads like the table in docs/reclaiming.md: the first row that fits.
import { anyOf, type Evidence } from "./evidence.ts";
import { isRuntimeId, type Lease } from "../core/lease.ts";

export const STATES = ["alive", "dead", "ghost", "unknown", "unwatched"] as const;
export type State = (typeof STATES)[number];

/** The `reason` label of the reclaim counter. */
export const CAUSES = ["reboot", "sandbox-gone", "ghost", "no-trace", "gc"] as const;
export type Cause = (typeof CAUSES)[number];

/** Weaker evidence is not acted on by every ADD, but only on `request`: by sweep, by GC, or in a shortage. */
type When = "always" | "request";

export type Verdict =
  | { readonly state: "alive"; readonly reason: string; readonly isStarting?: true }
  | { readonly state: "unknown" | "unwatched"; readonly reason: string }
  | { readonly state: "dead" | "ghost"; readonly reason: string; readonly cause: Cause; readonly when: When };

export type Reclaimable = Extract<Verdict, { cause: Cause }>;

export const isReclaimable = (verdict: Verdict): verdict is Reclaimable => "cause" in verdict;

const alive = (reason: string): Verdict => ({ state: "alive", reason });
const unknown = (reason: string): Verdict => ({ state: "unknown", reason });
const unwatched = (reason: string): Verdict => ({ state: "unwatched", reason });
const dead = (cause: Cause, reason: string, when: When = "always"): Verdict => ({
  state: "dead",
  reason,
  cause,
  when,
});
const ghost = (cause: Cause, reason: string, when: When = "always"): Verdict => ({
  state: "ghost",
  reason,
  cause,
  when,
});

const OMITTED = "the runtime's GC list omits it";

/** `isOnGcList` is undefined unless the caller is GC. */
export function judge(lease: Lease, evidence: Evidence, isOnGcList?: boolean): Verdict {
  const { sandbox, isPresent, owner, path = "" } = evidence;
  if (lease.file?.problem) return unknown(lease.file.problem);
  if (isOnGcList) return alive("the runtime's GC list has it");
  const isGc = isOnGcList !== undefined;

  if (evidence.isReserved) return unwatched("it is a reservation made by hand; only DEL or release frees it");
  if (!isGc && sandbox === "vm") {
    return unwatched(`${path} was no network namespace, so it is taken for a VM's; only DEL, GC or release frees it`);
  }
  if (evidence.isFromOtherBoot) return judgeOtherBoot(evidence);
  if (!isGc && sandbox === "file") return judgeFile(evidence);

  if (owner.seen === "yes") return alive(owner.detail);
  if (evidence.listed.seen === "yes") return alive(evidence.listed.detail);
  if (evidence.shim.seen === "yes" && evidence.listed.seen !== "no") return alive(evidence.shim.detail);
  const hasNetns = sandbox === "netns" && isPresent.seen === "yes";
  if (hasNetns && !evidence.isCri && !isGc) return alive(`its netns ${path} exists`);

  if (evidence.hidden) return unknown(evidence.hidden);
  if (owner.seen === "unseen") return unknown(owner.detail);
  if (isPresent.seen === "unseen") return unknown(isPresent.detail);

  if (hasNetns) return isGc ? ghost("gc", `${OMITTED}, and no process uses its netns`) : judgeIdleSandbox(evidence);

  const trace = anyOf(evidence.wire, evidence.holder);
  if (trace.seen !== "no") return unknown(trace.detail);

  if (isGc) return dead("gc", `${OMITTED}, and nothing uses or answers for it`);
  if (sandbox === "none") return judgeWithoutCache(lease);
  return dead("sandbox-gone", `its netns ${path} is gone, and nothing answers for the address`);
}

/** Another boot ID may be another machine's, or an LXD container's. No address answers across a real reboot. */
function judgeOtherBoot({ wire, hidden }: Evidence): Verdict {
  const doubt = wire.seen === "no" ? hidden : wire.detail;
  if (doubt) return unknown(`it was recorded under another boot ID, but ${doubt}`);
  return dead("reboot", "it was recorded before the node last booted");
}

/** The file may be a netns mount that its ADD could not see, so an address that answers still counts. */
function judgeFile({ isPresent, hidden, wire, path = "" }: Evidence): Verdict {
  if (isPresent.seen === "yes") return alive(`its file ${path} exists`);
  if (isPresent.seen === "unseen") return unknown(isPresent.detail);
  if (hidden) return unknown(hidden);
  return wire.seen === "no" ? dead("sandbox-gone", `its file ${path} is gone`) : unknown(wire.detail);
}

/** A CRI sandbox that has its netns and no owner is a ghost, or has not started yet. */
function judgeIdleSandbox({ listed, start }: Evidence): Verdict {
  if (listed.seen === "unseen") return unknown(`no process uses its netns, but ${listed.detail}`);
  const idle = "no process uses its netns, the runtime does not list it";
  if (start.runtimeRestarted) return ghost("ghost", `${idle}, and the runtime that asked for it has ended`);
  if (start.hasSuccessor) return ghost("ghost", `${idle}, and its pod has a newer sandbox`);
  if (start.age >= start.gracePeriod) {
    return ghost("ghost", `${idle}, and its ${start.gracePeriod} s to start are over`);
  }
  if (start.predatesRuntime) return ghost("ghost", `${idle}, and it is older than the running runtime`, "request");
  const left = Math.ceil(start.gracePeriod - start.age);
  return { state: "alive", reason: `it may still be starting, for ${left} s more: ${idle}`, isStarting: true };
}

/** One of host-local's leases with no trace anywhere. That is death only for an ID whose kind leaves traces. */
function judgeWithoutCache({ containerId, address }: Lease): Verdict {
  if (containerId === "") return dead("no-trace", "its file is empty, and nothing answers for the address", "request");
  if (isRuntimeId(containerId)) {
    return dead("no-trace", "no process has its ID, and nothing answers for the address", "request");
  }
  return unknown(
    "nothing locates its sandbox, and its ID is not a container runtime's, so it may be a paused VM's; " +
      `if its owner is gone, run \`host-local-gc release ${address}\``,
  );
}

/** A sandbox's addresses are freed all together or not at all, so the most cautious of their verdicts rules. */
export function judgeTogether(own: Verdict, siblings: readonly { address: string; verdict: Verdict }[]): Verdict {
  if (!isReclaimable(own)) return own;
  const kept = siblings.find(({ verdict }) => !isReclaimable(verdict));
  if (kept) {
    return unknown(`its sandbox's other address ${kept.address} is ${kept.verdict.state}: ${kept.verdict.reason}`);
  }
  const isWeak = siblings.some(({ verdict }) => isReclaimable(verdict) && verdict.when === "request");
  return isWeak ? { ...own, when: "request" } : own;
}

/** "249 alive, 4 unknown" */
export function describeTally(states: readonly State[]): string {
  const counts = STATES.map((state) => [states.filter((each) => each === state).length, state] as const);
  return counts
    .filter(([count]) => count > 0)
    .map(([count, state]) => `${count} ${state}`)
    .join(", ");
}
