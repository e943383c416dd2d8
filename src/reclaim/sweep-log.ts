// What a sweep says on stderr, which the runtime logs.
import { podName } from "../core/lease.ts";
import { decide, type Policy } from "../rules/action.ts";
import type { Session } from "../store/session.ts";
import type { Judgement } from "./judge.ts";
import type { Outcome } from "./outcome.ts";

export function describeLease({ lease, record }: Judgement): string {
  const pod = podName(record.pod);
  return `${lease.address} (${pod === undefined ? "" : `pod ${pod}, `}container ${lease.containerId.slice(0, 80) || "unknown"})`;
}

/** A runtime that is down puts every lease in doubt at once. */
const MOST_KEPT_LINES = 10;

export function logOutcomes({ log, network }: Session, outcomes: readonly Outcome[], policy: Policy): void {
  const kept: string[] = [];
  for (const outcome of outcomes) {
    const { action, verdict, standing, obstacle, hasFailed } = outcome;
    const what = `${describeLease(outcome)} in ${network.name}: ${verdict.reason}`;
    const wouldBeFreed = decide(verdict, standing, { ...policy, mode: "on" }).kind === "free";
    if (action === "freed") log(`reclaimed ${what}`);
    else if (action === "restored") log(`put back the deleted lease of ${what}`);
    else if (wouldBeFreed && policy.mode === "dry-run") log(`dry-run: would reclaim ${what}`);
    else if (hasFailed) kept.push(`kept ${what}; ${obstacle ?? ""}`);
    else if (verdict.state === "unknown" && policy.mode !== "off") kept.push(`kept ${what}`);
  }
  for (const line of kept.slice(0, MOST_KEPT_LINES)) log(line);
  if (kept.length > MOST_KEPT_LINES) {
    log(`kept ${kept.length - MOST_KEPT_LINES} more in doubt; see \`host-local-gc list\``);
  }
}
