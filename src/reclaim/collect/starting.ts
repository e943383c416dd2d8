// The evidence on whether a CRI sandbox with no process can still be starting.
import { TICKS_PER_SECOND, type LeaseRecord, type ProcessIdentity } from "../../core/lease.ts";
import type { StartEvidence } from "../../rules/evidence.ts";
import type { Listing, Survey } from "../../rules/observations.ts";
import { vethsOf } from "../../rules/wire-signs.ts";
import type { LeaseUnderReview } from "./adopt.ts";
import type { Collection } from "./collect.ts";

export const isStartedAfter = ({ start }: ProcessIdentity, { uptime }: LeaseRecord): boolean =>
  start > Math.round(uptime * TICKS_PER_SECOND);

function isNewer(other: LeaseUnderReview, review: LeaseUnderReview, { links }: Survey): boolean {
  if (other.record.node.boot !== review.record.node.boot) return false;
  if (other.record.origin === "add" && other.record.uptime > review.record.uptime) return true;
  // Link indexes can be reused and the clock can step, so both have to agree.
  const indexOf = (each: LeaseUnderReview): number => vethsOf(links, each)[0]?.index ?? NaN;
  return indexOf(other) > indexOf(review) && (other.cache?.modified ?? NaN) > (review.cache?.modified ?? NaN);
}

function hasSuccessor(review: LeaseUnderReview, { survey, reviews, attachment }: Collection): boolean {
  const { pod, containerId } = review.record;
  if (!pod?.uid) return false;
  if (attachment?.pod?.uid === pod.uid && attachment.containerId !== containerId) return true;
  return reviews.some(
    (other) =>
      other.record.pod?.uid === pod.uid && other.record.containerId !== containerId && isNewer(other, review, survey),
  );
}

/** PID 1 is the asker of a plugin whose runtime died under it, and starts no sandbox. */
function isAskerRunning({ asker }: LeaseRecord, { scans }: Survey): boolean {
  if (!asker || asker.pid === 1) return false;
  return scans.some(({ processes }) => processes.some(({ pid, start }) => pid === asker.pid && start === asker.start));
}

function predates({ record: { sandbox }, cache }: LeaseUnderReview, { runningSince }: Listing): boolean {
  return sandbox?.kind === "mount" && cache !== undefined && Math.max(sandbox.ctime, cache.modified) < runningSince;
}

/** `listings` are those of the runtimes that may have started it. */
export function startEvidence(
  review: LeaseUnderReview,
  listings: readonly Listing[],
  collection: Collection,
): StartEvidence {
  const { record } = review;
  const { host, network } = collection.session;
  const isAskerKnown = record.origin === "add" && record.asker !== undefined && record.asker.pid !== 1;
  const ofAll = (holds: (listing: Listing) => boolean): boolean => listings.length > 0 && listings.every(holds);
  return {
    runtimeRestarted:
      ofAll(({ server }) => server !== undefined && isStartedAfter(server, record)) &&
      !isAskerRunning(record, collection.survey),
    hasSuccessor: listings.length > 0 && !isAskerKnown && hasSuccessor(review, collection),
    predatesRuntime: !isAskerKnown && ofAll((listing) => predates(review, listing)),
    age: listings.length > 0 ? Math.max(0, host.uptime() - record.uptime) : 0,
    gracePeriod: network.gracePeriod,
  };
}
