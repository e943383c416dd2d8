// When an ADD's "no" stands, and what it says. A crowd on a full range shares one sweep, and its answer.
import { ErrorCode, Failure } from "../core/errors.ts";
import type { Refusal } from "../core/plan.ts";
import { isInRanges, type RangeSet } from "../core/ranges.ts";
import { NO_NETNS } from "../core/sweep-note.ts";
import type { ReportedLease, SweepReport } from "../rules/sweep-request.ts";
import { describeTally } from "../rules/verdict.ts";
import { readShortageNote, writeShortageNote } from "../store/notes.ts";
import type { Session } from "../store/session.ts";
import { deletedAddresses, type Store } from "../store/store.ts";
import type { Knowledge } from "./quick-look.ts";
import type { Request } from "./request.ts";
import { toError, type OwnSweeps } from "./sweeps.ts";

const MOST_EXAMPLES = 5;
const ADVICE = "see `host-local-gc list`";

export const describeKept = ({ name, state, reason, obstacle }: ReportedLease): string =>
  `${name} is ${state}: ${reason}${obstacle === undefined ? "" : `, but ${obstacle}`}`;

const keptIn = (set: RangeSet, { leases }: SweepReport): ReportedLease[] =>
  leases.filter(({ isGone, address }) => !isGone && isInRanges([set], address));

/** " (249 alive, 4 unknown); see `host-local-gc list`" */
export function describeShortage(
  set: RangeSet,
  report: SweepReport | undefined,
  answering: ReadonlySet<string>,
): string {
  if (!report) return ` (reclaim is "off"); ${ADVICE}`;
  const kept = keptIn(set, report);
  const leased = new Set(kept.map(({ address }) => address));
  const unleased = new Set(
    [...report.inUse.map(({ address }) => address), ...answering].filter(
      (address) => !leased.has(address) && isInRanges([set], address),
    ),
  );
  const counts = [
    describeTally(kept.map(({ state }) => state)),
    unleased.size > 0 ? `${unleased.size} in use with no lease` : "",
  ];
  return ` (${counts.filter(Boolean).join(", ") || "each is a gateway, excluded, or the node's own"}); ${ADVICE}`;
}

export function explainRefusal(
  { code, message, set, address }: Refusal,
  report: SweepReport | undefined,
  answering: ReadonlySet<string>,
): Failure {
  const kept = report ? keptIn(set, report) : [];
  if (code === ErrorCode.rangeFull) {
    const doubtful = kept
      .filter(({ state, obstacle }) => state !== "alive" || obstacle !== undefined)
      .slice(0, MOST_EXAMPLES);
    const details = doubtful.map(describeKept).join("; ") || "remove pods, or give the node a larger range";
    return new Failure(code, message + describeShortage(set, report, answering), details);
  }
  const holder = kept.find((lease) => lease.address === address);
  if (holder) return new Failure(code, message, describeKept(holder));
  const inode = report?.inUse.find((used) => used.address === address)?.inode;
  if (inode !== undefined && inode !== NO_NETNS) {
    return new Failure(code, message, `netns net:[${inode}] carries it with no lease`);
  }
  return new Failure(
    code,
    message,
    inode !== undefined || answering.has(address ?? "") ? "it answers on the link" : undefined,
  );
}

/** Equal for the ADDs that would get the same answer. Undefined for one that has to ask for itself. */
function questionOf({ attachment, answering, earlierLeases }: Request, { code, message }: Refusal): string | undefined {
  const isOrdinary = attachment.sandbox.kind !== "vm" && answering.size === 0 && earlierLeases.size === 0;
  return code === ErrorCode.rangeFull && isOrdinary ? message : undefined;
}

/** Throws when a sweep that began after this call has ended and changed nothing, or when no sweep could help. */
export function refuseIfFinal(
  { host, network }: Session,
  store: Store,
  request: Request,
  refusal: Refusal,
  { sweeps, knowledge }: { sweeps: OwnSweeps; knowledge: Knowledge },
): void {
  const { boot } = host.identity();
  const question = questionOf(request, refusal);
  const { report, error } = (sweeps.isForShortage && sweeps.result) || {};
  if (error && (error.code !== ErrorCode.tryAgain || sweeps.isExhausted)) throw toError(error);
  if (report?.lockError) throw toError(report.lockError);
  const hasChanged = report?.leases.some(({ isGone }) => isGone);
  if (report && (!hasChanged || sweeps.isExhausted)) {
    const failure = explainRefusal(refusal, report, request.answering);
    if (question !== undefined && !hasChanged && !report.dependsOnCaller) {
      writeShortageNote(store, { boot, began: report.began, question, answer: failure.message });
    }
    throw failure;
  }
  const shared = readShortageNote(store);
  if (shared?.boot === boot && shared.began > request.began && shared.question === question) {
    throw new Failure(refusal.code, shared.answer);
  }
  const mayHaveNews = knowledge.lacksInventory || knowledge.inUse.length > 0 || deletedAddresses(store).length > 0;
  if (network.reclaim === "off" && !mayHaveNews && !sweeps.isPending) {
    throw explainRefusal(refusal, undefined, request.answering);
  }
}
