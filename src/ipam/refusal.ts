// Puts what the sweep found into an ADD's "no".
import { ErrorCode, Failure } from "../core/errors.ts";
import type { Refusal } from "../core/plan.ts";
import { isInRanges, type RangeSet } from "../core/ranges.ts";
import { describeTally } from "../rules/verdict.ts";
import { NO_NETNS } from "../reclaim/inventory.ts";
import type { Outcome } from "../reclaim/outcome.ts";
import { describeLease } from "../reclaim/sweep-log.ts";
import type { SweepReport } from "../reclaim/sweep.ts";

type Findings = Pick<SweepReport, "outcomes" | "inUse">;

const MOST_EXAMPLES = 5;
const ADVICE = "see `host-local-gc list`";

function describeKept(outcome: Outcome): string {
  const { verdict, obstacle } = outcome;
  return `${describeLease(outcome)} is ${verdict.state}: ${verdict.reason}${obstacle === undefined ? "" : `, but ${obstacle}`}`;
}

function keptIn(set: RangeSet, { outcomes }: Findings): Outcome[] {
  return outcomes.filter(({ action, lease }) => action !== "freed" && isInRanges([set], lease.address));
}

/** " (249 alive, 4 unknown); see `host-local-gc list`" */
export function describeShortage(set: RangeSet, report: Findings | undefined, answering: ReadonlySet<string>): string {
  if (!report) return ` (reclaim is "off"); ${ADVICE}`;
  const kept = keptIn(set, report);
  const leased = new Set(kept.map(({ lease }) => lease.address));
  const unleased = new Set(
    [...report.inUse.map(({ address }) => address), ...answering].filter(
      (address) => !leased.has(address) && isInRanges([set], address),
    ),
  );
  const counts = [
    describeTally(kept.map(({ verdict }) => verdict.state)),
    unleased.size > 0 ? `${unleased.size} in use with no lease` : "",
  ];
  return ` (${counts.filter(Boolean).join(", ") || "each is a gateway, excluded, or the node's own"}); ${ADVICE}`;
}

export function explainRefusal(
  { code, message, set, address }: Refusal,
  report: Findings | undefined,
  answering: ReadonlySet<string>,
): Failure {
  const kept = report ? keptIn(set, report) : [];
  if (code === ErrorCode.rangeFull) {
    const doubtful = kept.filter(({ verdict }) => verdict.state !== "alive").slice(0, MOST_EXAMPLES);
    const details = doubtful.map(describeKept).join("; ") || "remove pods, or give the node a larger range";
    return new Failure(code, message + describeShortage(set, report, answering), details);
  }
  const holder = kept.find(({ lease }) => lease.address === address);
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
