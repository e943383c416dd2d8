// The evidence on whether a CRI sandbox with no process can still be starting.
import type { StartEvidence } from "../core/evidence.ts";
import { vethsOf } from "../core/signs.ts";
import { isSameProgram } from "../core/view.ts";
import type { Listing, Survey } from "../core/view.ts";
import type { Subject } from "./adopt.ts";
import type { Attachment, Session } from "./session.ts";

export interface StartContext {
  readonly session: Session;
  readonly survey: Survey;
  readonly subjects: readonly Subject[];
  readonly attachment: Attachment | undefined;
  readonly now: number;
}

function isNewer(other: Subject, subject: Subject, { links }: Survey): boolean {
  if (other.record.node.boot !== subject.record.node.boot) return false;
  if (other.record.origin === "add" && other.record.uptime > subject.record.uptime) return true;
  // Link indexes can be reused and the clock can step, so both have to agree.
  const indexOf = ({ lease, cache }: Subject): number => vethsOf(links, lease.address, cache)[0]?.index ?? NaN;
  return indexOf(other) > indexOf(subject) && (other.cache?.modified ?? NaN) > (subject.cache?.modified ?? NaN);
}

function hasSuccessor(subject: Subject, { survey, subjects, attachment }: StartContext): boolean {
  const { pod, containerId } = subject.record;
  if (!pod?.uid) return false;
  if (attachment?.pod?.uid === pod.uid && attachment.containerId !== containerId) return true;
  return subjects.some(
    (other) =>
      other.record.pod?.uid === pod.uid && other.record.containerId !== containerId && isNewer(other, subject, survey),
  );
}

function hasAskerEnded({ record: { asker } }: Subject, { scans }: Survey, listing: Listing): boolean {
  if (!asker || !listing.executables.some((executable) => isSameProgram(executable, asker.executable))) return false;
  return !scans.some(({ processes }) => processes.some(({ pid, start }) => pid === asker.pid && start === asker.start));
}

function predates({ record: { sandbox }, cache }: Subject, { runningSince }: Listing): boolean {
  return sandbox?.kind === "mount" && cache !== undefined && Math.max(sandbox.ctime, cache.modified) < runningSince;
}

export function startEvidence(subject: Subject, listing: Listing | undefined, context: StartContext): StartEvidence {
  const isAdopted = subject.record.origin !== "add";
  return {
    askerEnded: listing !== undefined && hasAskerEnded(subject, context.survey, listing),
    hasSuccessor: listing !== undefined && isAdopted && hasSuccessor(subject, context),
    predatesRuntime: listing !== undefined && isAdopted && predates(subject, listing),
    age: Math.max(0, context.now - subject.record.uptime),
    gracePeriod: context.session.network.gracePeriod,
  };
}
