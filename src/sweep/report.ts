// What a sweep says: its log, which reaches the runtime's, and its report to the call that started it.
import { ToolFailure } from "../core/errors.ts";
import { podName } from "../core/lease.ts";
import { decide } from "../rules/action.ts";
import { isLost } from "../rules/node-view.ts";
import type { Judgement } from "../rules/plan.ts";
import type { ReportedLease, SweepReport } from "../rules/sweep-request.ts";
import type { Sweep } from "./hold.ts";
import type { Ledger, SweepError } from "./ledger.ts";
import type { Look } from "./look.ts";

/** A runtime that is down puts every lease in doubt at once. */
const MOST_LINES = 10;

export function describeLease({ lease, record }: Judgement): string {
  const pod = podName(record.pod);
  return `${lease.address} (${pod === undefined ? "" : `pod ${pod}, `}container ${lease.containerId.slice(0, 80) || "unknown"})`;
}

const withReason = ({ session }: Look, lease: Judgement): string =>
  `${describeLease(lease)} in ${session.network.name}: ${lease.verdict.reason}`;

export const describeError = (look: Look, { lease, failure, keepsLease }: SweepError): string =>
  keepsLease
    ? `kept ${withReason(look, lease)}; ${failure.message}`
    : `${describeLease(lease)} in ${look.session.network.name}: ${failure.message}`;

function atMostTen(lines: readonly string[], describeRest: (count: number) => string): string[] {
  const rest = lines.length > MOST_LINES ? [describeRest(lines.length - MOST_LINES)] : [];
  return [...lines.slice(0, MOST_LINES), ...rest];
}

export function warningsOf(sweep: Sweep): string[] {
  const { plan, session, ledger } = sweep;
  const { name } = session.network;
  const lines = [
    plan.problem && `cannot see the whole node, so leases of ${name} may be unknown: ${plan.problem}`,
    plan.inventory.problem &&
      `cannot tell which addresses of ${name} are in use with no lease: ${plan.inventory.problem}`,
    ...ledger.errors.map((error) => describeError(sweep, error)),
  ];
  return atMostTen(
    lines.filter((line) => line !== undefined),
    (count) => `and ${count} more errors`,
  );
}

export function logChanges(sweep: Sweep, leases: readonly Judgement[]): void {
  for (const lease of leases) {
    const outcome = sweep.ledger.outcomeOf(lease);
    if (outcome === "freed") sweep.session.log(`reclaimed ${withReason(sweep, lease)}`);
    if (outcome === "restored") sweep.session.log(`put back the deleted lease of ${withReason(sweep, lease)}`);
  }
}

export function logKept(sweep: Sweep): void {
  const { session, plan, view, ledger } = sweep;
  const { reclaim } = session.network;
  const kept = plan.judgements.filter((lease) => ledger.outcomeOf(lease) === "kept");
  for (const lease of reclaim === "dry-run" ? kept : []) {
    const { kind } = decide(lease.verdict, lease.fileState, { trigger: view.trigger, mode: "on" });
    if (kind === "free") session.log(`dry-run: would reclaim ${withReason(sweep, lease)}`);
  }
  const doubts = kept
    .filter(({ verdict }) => verdict.state === "unknown" && reclaim !== "off")
    .map((lease) => `kept ${withReason(sweep, lease)}`);
  const describeRest = (count: number): string => `kept ${count} more in doubt; see \`host-local-gc list\``;
  for (const line of [...warningsOf(sweep), ...atMostTen(doubts, describeRest)]) session.log(line);
}

/** The leases that a report covers: not an old cache entry, and not one that another call changed meanwhile. */
export function reportedLeases({ judgements, displaced, released }: Look["plan"], ledger: Ledger): Judgement[] {
  const all = [
    ...judgements,
    ...displaced.filter(({ action }) => action.kind === "free"),
    ...released.filter((lease) => !isLost(lease)),
  ];
  return all.filter((lease) => ledger.outcomeOf(lease) !== "changed");
}

export function toReported(lease: Judgement, ledger: Ledger): ReportedLease {
  const { address, verdict, fileState, action } = lease;
  return {
    address,
    name: describeLease(lease),
    state: verdict.state,
    reason: verdict.reason,
    fileState,
    planned: action.kind,
    isGone: ["freed", "forgotten"].includes(ledger.outcomeOf(lease)),
    obstacle: ledger.obstacleTo(lease)?.message ?? action.obstacle,
  };
}

/** A flock(1) that is broken is only an obstacle to each lease. */
export function lockErrorOf({ lockFailure }: Ledger): SweepReport["lockError"] {
  if (!lockFailure || lockFailure instanceof ToolFailure) return undefined;
  return { code: lockFailure.code, message: lockFailure.message };
}
