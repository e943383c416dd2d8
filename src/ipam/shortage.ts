// An ADD that was refused. A crowd on a full range shares one sweep, and its answer.
import { ErrorCode, Failure } from "../core/errors.ts";
import { belongsTo, isRuntimeId } from "../core/lease.ts";
import type { Refusal } from "../core/plan.ts";
import { sweepForShortage, type Knowledge } from "../reclaim/for-add.ts";
import { hasDeletedLease } from "../reclaim/quick-look.ts";
import type { SweepReport } from "../reclaim/sweep.ts";
import { readShortageNote, writeShortageNote } from "../store/notes.ts";
import type { Session } from "../store/session.ts";
import type { LockedStore } from "../store/transaction.ts";
import { claimantFor, tryClaim, type Claim, type Grant } from "./claim.ts";
import { explainRefusal } from "./refusal.ts";

/** Equal for the ADDs that would get the same answer. Undefined for one that has to ask for itself. */
function questionOf({ attachment, answering }: Claim, { code, message }: Refusal): string | undefined {
  const isShareable = code === ErrorCode.rangeFull && attachment.sandbox.kind !== "vm" && answering.size === 0;
  return isShareable ? `${message} ${String(isRuntimeId(attachment.containerId))}` : undefined;
}

/** Throws when the "no" stands with no sweep of this call's own. */
function refuseUnswept(
  { host, network }: Session,
  store: LockedStore,
  { note }: Knowledge,
  claim: Claim,
  refusal: Refusal,
): void {
  const shared = readShortageNote(store);
  if (
    shared?.boot === host.identity().boot &&
    shared.began > claim.began &&
    shared.question === questionOf(claim, refusal)
  ) {
    throw new Failure(refusal.code, shared.answer);
  }
  const mayHaveNews = network.reclaim !== "off" || hasDeletedLease(store) || note?.inUse.length;
  if (!mayHaveNews) throw explainRefusal(refusal, undefined, claim.answering);
}

function refuseSwept(
  { host }: Session,
  store: LockedStore,
  claim: Claim,
  refusal: Refusal,
  report: SweepReport,
): never {
  if (report.lockFailure) throw report.lockFailure;
  const failure = explainRefusal(refusal, report, claim.answering);
  const question = questionOf(claim, refusal);
  // Another ADD may be the newer sandbox of a pod that is starting, or see what this one could not.
  const dependsOnCaller = report.outcomes.some(
    ({ verdict, record, evidence }) =>
      ("isStarting" in verdict && record.origin !== "add") || evidence.blindSpot !== undefined,
  );
  if (question !== undefined && !dependsOnCaller) {
    writeShortageNote(store, { boot: host.identity().boot, began: report.began, question, answer: failure.message });
  }
  throw failure;
}

/** The link was asked before the fence, so the answer for a freed address may have been its ghost's. A second sweep tells. */
const mayHaveHeardGhost = ({ outcomes, inUse }: SweepReport): boolean =>
  outcomes.some(
    ({ action, verdict, address }) =>
      action === "freed" && verdict.state === "ghost" && inUse.some((used) => used.address === address),
  );

export function claimInShortage(session: Session, claim: Claim, { code }: Refusal): Promise<Grant> {
  return sweepForShortage(session, {
    ...claimantFor(session, claim),
    of: code === ErrorCode.rangeFull ? "range" : "address",
    claim(store, knowledge, report) {
      const replaced = (report?.outcomes ?? []).filter(
        ({ action, lease }) => action === "freed" && lease.file && belongsTo(lease, claim.attachment),
      );
      const outcome = tryClaim(session, store, knowledge, { ...claim, replaced });
      if (!("code" in outcome)) return outcome;
      if (report && mayHaveHeardGhost(report)) return undefined;
      if (report) refuseSwept(session, store, claim, outcome, report);
      refuseUnswept(session, store, knowledge, claim, outcome);
      return undefined;
    },
  });
}
