// Reads a view of the node for the evidence on one lease.
import { belongsTo, isReservation, netnsOf } from "../core/lease.ts";
import { anyOf, NO, problemSign, unseen, yes, type Evidence, type Sign } from "./evidence.ts";
import type { NodeView, ObservedLease } from "./node-view.ts";
import { holderSign, isInodeReused, ownerAmong, shimAmong, threadSign } from "./owner-signs.ts";
import { startEvidence } from "./starting.ts";
import type { ViewIndex } from "./view-index.ts";
import { whyHidden } from "./visibility.ts";
import { isVethKnown, wireSign } from "./wire-signs.ts";

const SANDBOX_KINDS = { mount: "netns", process: "netns", missing: "netns", file: "file", vm: "vm" } as const;

/** The inode of the lease's netns, unless that number is known to have passed to another. */
function ownInode(index: ViewIndex, lease: ObservedLease): number | undefined {
  const { record, cache, isPresent } = lease;
  const netns = netnsOf(record.sandbox);
  if (!netns || isPresent.seen === "yes") return netns?.inode;
  // Its interface would still show: by its veth, its MAC or its address.
  const isInterfaceKnown = isVethKnown(cache) || (cache?.mac !== undefined && index.linksByNetns.has(netns.inode));
  if (isInterfaceKnown && wireSign(index, lease, netns.inode).seen === "no") return undefined;
  const isFound =
    netnsOf(index.view.addInHand?.sandbox)?.inode === netns.inode ||
    index.holders.has(netns.inode) ||
    index.namespaces.get(netns.inode)?.pid !== undefined;
  return isFound && isInodeReused(index, netns, record.uptime) ? undefined : netns.inode;
}

/** When an ID comes back, what bears it is the new sandbox. Only the old netns can speak for the old one. */
export function isIdBack({ addInHand }: NodeView, { lease, isPresent }: ObservedLease): boolean {
  return addInHand !== undefined && belongsTo(lease, addInHand) && isPresent.seen !== "yes";
}

function ownerSign(index: ViewIndex, observed: ObservedLease, inode: number | undefined): Sign {
  const { view } = index;
  const { lease, record, isPresent } = observed;
  if (inode !== undefined && netnsOf(view.addInHand?.sandbox)?.inode === inode) {
    return yes("the ADD in hand names its netns");
  }
  // Environments and arguments tell of a sandbox that is starting, and one whose netns has gone is not.
  const hasNetnsGone = record.origin !== "seen" && record.sandbox?.kind !== "vm" && isPresent.seen === "no";
  return anyOf(
    threadSign(index.namespaces.get(inode)?.pid),
    isIdBack(view, observed) ? NO : ownerAmong(index.processes.get(lease.containerId)),
    problemSign(view.processProblem ?? (hasNetnsGone ? undefined : view.wordsProblem)),
  );
}

/** No address answers across a real reboot. A failed look matters only if the host netns may be the recorded one. */
function wireAcrossBoots(wire: Sign, { record }: ObservedLease, view: NodeView): Sign {
  if (wire.seen !== "unseen") return wire;
  return record.node.hostNetns === view.self.hostNetns ? problemSign(view.wireProblem) : NO;
}

/** The link is asked only where nothing else can tell, so a question that could not be put keeps the lease. */
function withProbe(wire: Sign, { probe, address }: ObservedLease, isFromOtherBoot: boolean): Sign {
  if (probe?.answered?.includes(address)) return yes("its address still answers on the link");
  if (wire.seen !== "no" || probe?.outcome === undefined || probe.outcome === "skipped") return wire;
  const problem = `the link cannot be asked: ${probe.problem}`;
  if (probe.outcome === "failed") return unseen(problem);
  // Or a node whose link can never be asked would not heal after a reboot.
  if (isFromOtherBoot) return wire;
  return unseen(`${problem}; if its sandbox is gone, run \`host-local-gc release --force ${address}\``);
}

export function evidenceOn(index: ViewIndex, observed: ObservedLease, gracePeriod: number): Evidence {
  const { view } = index;
  const { lease, record, isPresent, runtime } = observed;
  const isFromOtherBoot = record.node.boot !== view.self.boot;
  const inode = isFromOtherBoot ? undefined : ownInode(index, observed);
  const owner = ownerSign(index, observed, inode);
  const wire = wireSign(index, observed, inode);
  return {
    sandbox: record.sandbox ? SANDBOX_KINDS[record.sandbox.kind] : "none",
    path: record.sandbox?.path,
    isCri: record.cri,
    isReserved: isReservation(record),
    isFromOtherBoot,
    isPresent,
    owner,
    shim: owner.seen === "yes" || isIdBack(view, observed) ? NO : shimAmong(index.processes.get(lease.containerId)),
    wire: withProbe(isFromOtherBoot ? wireAcrossBoots(wire, observed, view) : wire, observed, isFromOtherBoot),
    holder: holderSign(index, inode),
    hidden: whyHidden(view, observed),
    listed: runtime?.listed ?? unseen("the runtime was not asked"),
    start: startEvidence(index, observed, gracePeriod),
  };
}
