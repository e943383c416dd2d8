// Reads a survey for the signs on each lease.
import { belongsTo, netnsOf, type LeaseRecord, type Netns } from "../../core/lease.ts";
import { pathBlindSpot } from "../../rules/blind-spot.ts";
import { anyOf, NO, problemSign, yes, type Evidence, type Sign } from "../../rules/evidence.ts";
import { holderSign, idSign, isInodeReused, scanSign, shimSign, threadSign } from "../../rules/owner-signs.ts";
import { isVethKnown, wireSign } from "../../rules/wire-signs.ts";
import { presentInode, type LeaseUnderReview } from "./adopt.ts";
import type { Collection } from "./collect.ts";
import { addedAt } from "./survey.ts";

/** All the evidence but the runtime's. */
export type Signs = Omit<Evidence, "listed" | "start">;

const SANDBOX_KINDS = { mount: "netns", process: "netns", missing: "netns", file: "file", vm: "vm" } as const;

function youngerNamespaces({ uptime }: LeaseRecord, { reviews, attachment }: Collection): Netns[] {
  const younger = reviews.filter(({ record, isPresent }) => isPresent.seen === "yes" && record.uptime > uptime);
  return [attachment?.sandbox, ...younger.map(({ record }) => record.sandbox)].flatMap(
    (sandbox) => netnsOf(sandbox) ?? [],
  );
}

/** The inode of the lease's netns, unless that number is known to have passed to another. */
function ownInode(
  review: LeaseUnderReview,
  collection: Collection,
  wireOf: (inode: number) => Sign,
): number | undefined {
  const { record, cache, isPresent } = review;
  const { survey, namespaces } = collection;
  const netns = netnsOf(record.sandbox);
  if (!netns || isPresent.seen === "yes") return netns?.inode;
  // Its interface would still show: by its veth, its MAC or its address.
  const isInterfaceKnown = isVethKnown(cache) || (cache?.mac !== undefined && namespaces.linksByNetns.has(netns.inode));
  if (isInterfaceKnown && wireOf(netns.inode).seen === "no") return undefined;
  const isFound =
    netnsOf(collection.attachment?.sandbox)?.inode === netns.inode ||
    survey.holders.some(({ inode }) => inode === netns.inode) ||
    threadSign(survey.scans, netns.inode).seen === "yes";
  return isFound && isInodeReused(netns, record.uptime, survey, youngerNamespaces(record, collection))
    ? undefined
    : netns.inode;
}

/** When an ID comes back, what bears it is the new sandbox. Only the old netns can speak for the old one. */
export function isIdBack({ lease, isPresent }: LeaseUnderReview, { attachment }: Collection): boolean {
  return attachment !== undefined && belongsTo(lease, attachment) && isPresent.seen !== "yes";
}

function ownerSign(review: LeaseUnderReview, inode: number | undefined, collection: Collection): Sign {
  const { survey, attachment } = collection;
  if (inode !== undefined && netnsOf(attachment?.sandbox)?.inode === inode) {
    return yes("the ADD in hand names its netns");
  }
  const thread = threadSign(survey.scans, inode);
  if (thread.seen === "yes") return thread;
  const hasNetnsGone =
    review.record.origin !== "seen" && review.record.sandbox?.kind !== "vm" && review.isPresent.seen === "no";
  return anyOf(
    isIdBack(review, collection) ? NO : idSign(survey.scans, review.lease.containerId),
    scanSign(survey.scans, !hasNetnsGone),
  );
}

/** An ADD has shown that this PID 1 and this host netns are the node's. */
export const isNodeConfirmed = ({ caller, snapshot }: Collection): boolean =>
  caller.kind !== "operator" || snapshot.note !== undefined;

function blindSpot({ lease, record, isPresent }: LeaseUnderReview, collection: Collection): string | undefined {
  const { host } = collection.session;
  const isOfThisBoot = record.node.boot === host.identity().boot;
  const hasMissingPath = isOfThisBoot && isPresent.seen === "no";
  const mismatch =
    collection.blindSpotOf(record.node) ??
    (hasMissingPath ? pathBlindSpot(collection.ownSandbox, record.sandbox?.path) : undefined);
  if (mismatch !== undefined || isNodeConfirmed(collection) || (record.origin === "add" && isOfThisBoot)) {
    return mismatch;
  }
  return host.vantageProblem(lease.file?.modified ?? 0);
}

/** No address answers across a real reboot. A failed look matters only if the host netns may be the recorded one. */
function wireAcrossBoots(wire: Sign, { record }: LeaseUnderReview, { session, survey }: Collection): Sign {
  if (wire.seen !== "unseen") return wire;
  return record.node.hostNetns === session.host.identity().hostNetns ? problemSign(survey.wireProblem) : NO;
}

function signsOf(review: LeaseUnderReview, twins: readonly number[], collection: Collection): Signs {
  const { lease, record, isPresent } = review;
  const { survey, caller, session } = collection;
  const wireOf = (inode: number | undefined): Sign =>
    wireSign(survey, review, { inode, twins, addedAt: addedAt(review) });
  const isFromOtherBoot = record.node.boot !== session.host.identity().boot;
  const inode = isFromOtherBoot ? undefined : ownInode(review, collection, wireOf);
  const owner = ownerSign(review, inode, collection);
  return {
    sandbox: record.sandbox ? SANDBOX_KINDS[record.sandbox.kind] : "none",
    path: record.sandbox?.path,
    isCri: record.cri,
    isFromOtherBoot,
    isPresent,
    owner,
    shim: owner.seen === "yes" || isIdBack(review, collection) ? NO : shimSign(survey.scans, lease.containerId),
    wire: isFromOtherBoot ? wireAcrossBoots(wireOf(inode), review, collection) : wireOf(inode),
    holder: holderSign(survey, inode),
    blindSpot: blindSpot(review, collection),
    caller,
  };
}

export interface SignedLease extends LeaseUnderReview {
  readonly signs: Signs;
}

export function readSigns(collection: Collection): SignedLease[] {
  const present = new Map<string, number[]>();
  for (const review of collection.reviews) {
    const inode = presentInode(review);
    if (inode !== undefined) present.set(review.address, [...(present.get(review.address) ?? []), inode]);
  }
  return collection.reviews.map((review) => {
    // With no netns on record, any of them may be this lease's own.
    const sharers = review.record.sandbox ? (present.get(review.address) ?? []) : [];
    return {
      ...review,
      signs: signsOf(
        review,
        sharers.filter((inode) => inode !== presentInode(review)),
        collection,
      ),
    };
  });
}
