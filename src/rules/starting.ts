// The evidence on whether a CRI sandbox with no process can still be starting.
import { TICKS_PER_SECOND, type LeaseRecord, type ProcessIdentity } from "../core/lease.ts";
import type { StartEvidence } from "./evidence.ts";
import type { NodeView, ObservedLease } from "./node-view.ts";
import type { Listing } from "./observations.ts";
import type { ViewIndex } from "./view-index.ts";
import { vethsOf } from "./wire-signs.ts";

const isStartedAfter = ({ start }: ProcessIdentity, { uptime }: LeaseRecord): boolean =>
  start > Math.round(uptime * TICKS_PER_SECOND);

function isNewer(other: ObservedLease, lease: ObservedLease, { links }: ViewIndex): boolean {
  if (other.record.node.boot !== lease.record.node.boot) return false;
  if (other.record.origin === "add" && other.record.uptime > lease.record.uptime) return true;
  // Link indexes can be reused and the clock can step, so both have to agree.
  const indexOf = (each: ObservedLease): number => vethsOf(links, each)[0]?.index ?? NaN;
  return indexOf(other) > indexOf(lease) && (other.cache?.modified ?? NaN) > (lease.cache?.modified ?? NaN);
}

function hasSuccessor(index: ViewIndex, lease: ObservedLease): boolean {
  const { pod, containerId } = lease.record;
  const { addInHand } = index.view;
  if (!pod?.uid) return false;
  if (addInHand?.pod?.uid === pod.uid && addInHand.containerId !== containerId) return true;
  const ofPod = index.byPodUid.get(pod.uid) ?? [];
  return ofPod.some((other) => other.record.containerId !== containerId && isNewer(other, lease, index));
}

function predates({ record: { sandbox }, cache }: ObservedLease, { runningSince }: Listing): boolean {
  return sandbox?.kind === "mount" && cache !== undefined && Math.max(sandbox.ctime, cache.modified) < runningSince;
}

/**
 * The uptime counts a suspend, in which no pod gets on with its start. A record without `awake` is taken to have slept
 * through all of this boot's suspends.
 */
const ageOf = (view: NodeView, { uptime, awake = uptime }: LeaseRecord): number =>
  Math.max(0, Math.min(view.uptime - uptime, view.awake - awake));

export function startEvidence(index: ViewIndex, lease: ObservedLease, gracePeriod: number): StartEvidence {
  const { record, runtime } = lease;
  if (!runtime?.listings.length) {
    return { runtimeRestarted: false, hasSuccessor: false, predatesRuntime: false, age: 0, gracePeriod };
  }
  const { listings, isAskerRunning } = runtime;
  const isAskerKnown = record.origin === "add" && record.asker !== undefined && record.asker.pid !== 1;
  return {
    runtimeRestarted: !isAskerRunning && listings.every(({ server }) => server && isStartedAfter(server, record)),
    hasSuccessor: !isAskerKnown && hasSuccessor(index, lease),
    predatesRuntime: !isAskerKnown && listings.every((listing) => predates(lease, listing)),
    age: ageOf(index.view, record),
    gracePeriod,
  };
}
