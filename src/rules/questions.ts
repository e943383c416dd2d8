// Which leases the link and the runtimes are asked about: those whose other evidence cannot tell.
import { isRuntimeId } from "../core/lease.ts";
import { lacksHostEnd } from "../core/setup.ts";
import type { Evidence } from "./evidence.ts";
import { isLost, type NodeView, type ObservedLease } from "./node-view.ts";
import { isIdBack } from "./signs.ts";
import type { ViewIndex } from "./view-index.ts";

/** Another machine can be on it: a macvlan's master, or a bridge with a port that leads to no netns of this node. */
function isSharedLink({ view }: ViewIndex, { wiring }: ObservedLease): boolean {
  if (wiring?.kind !== "bridge") return lacksHostEnd(wiring);
  return view.links.some(({ master, leadsTo }) => master === wiring.device && leadsTo === undefined);
}

export function needsProbe(index: ViewIndex, observed: ObservedLease, evidence: Evidence): boolean {
  const { view } = index;
  const { lease, record, wiring } = observed;
  const { wire, hidden, sandbox } = evidence;
  // The link that it is on is not here to be asked.
  if (hidden !== undefined && record.node.hostNetns !== view.self.hostNetns) return false;
  if (wire.seen === "yes" || isLost(observed)) return false;
  // GC's list may omit a VM that still runs, and nothing but the link tells of a VM.
  if (sandbox === "vm") return view.caller.kind === "gc" || !lease.file;
  // Another boot ID may be that of another machine that shares dataDir.
  if (evidence.isFromOtherBoot) return isSharedLink(index, observed);
  const seemsGone = evidence.isPresent.seen === "no" && evidence.owner.seen !== "yes";
  // A socket alone can keep a macvlan's netns answering, and nothing on the node shows it.
  if (lacksHostEnd(wiring) && (seemsGone || !lease.file)) return true;
  // With no cache entry, a pod that has a network stack of its own leaves no other trace.
  const isTraceless = sandbox === "none" && seemsGone && !evidence.isReserved;
  if (isTraceless && (view.trigger !== "routine" || !lease.file)) return true;
  return !lease.file && (wire.seen === "unseen" || hidden !== undefined);
}

export function mayBeListed(view: NodeView, observed: ObservedLease, { isFromOtherBoot }: Evidence): boolean {
  const { record } = observed;
  const mayBeCri = record.cri || (record.origin === "seen" && isRuntimeId(record.containerId));
  return mayBeCri && !isFromOtherBoot && view.caller.kind !== "gc" && !isIdBack(view, observed);
}
