// The metrics of one network, before they get its labels.
import { ErrorCode } from "../../core/errors.ts";
import type { Inspection } from "../../doctor/facts/inspection.ts";
import { totalCapacity, usageOf } from "../../operator/usage.ts";
import type { Judgement } from "../../rules/plan.ts";
import { CAUSES, STATES } from "../../rules/verdict.ts";
import { readEventLog } from "../../store/events.ts";
import type { StorePaths } from "../../store/paths.ts";
import type { Labels, Sample } from "./exposition.ts";

/** These start at 0, because `increase()` misses a series' first sample. */
const EXPECTED_CODES = [
  ErrorCode.io,
  ErrorCode.tryAgain,
  ErrorCode.rangeFull,
  ErrorCode.duplicate,
  ErrorCode.addressTaken,
];

function byState(metric: Sample[0], labels: Labels, judgements: readonly Judgement[]): Sample[] {
  return STATES.map((state) => [
    metric,
    { ...labels, state },
    judgements.filter(({ verdict }) => verdict.state === state).length,
  ]);
}

export function leaseSamples({ session, look, held }: Inspection): Sample[] {
  const usage = usageOf(session.network, held);
  const capacity = totalCapacity(usage);
  return [
    ...(capacity === undefined ? [] : [["capacity", {}, capacity] as const]),
    ...byState("leases", {}, held),
    ...usage.map(({ range, capacity }): Sample => ["range_capacity", { range }, Number(capacity)]),
    ...usage.flatMap(({ range, judgements }) => byState("range_leases", { range }, judgements)),
    ["view_complete", {}, Number(look.plan.problem === undefined)],
  ];
}

export function counterSamples(paths: StorePaths): Sample[] {
  const { totals } = readEventLog(paths);
  const total = (key: string): number => totals.get(key) ?? 0;
  const seenCodes = [...totals.keys()].flatMap((key) => /^failure:(\d+)$/.exec(key)?.[1] ?? []);
  const codes = [...new Set([...EXPECTED_CODES.map(String), ...seenCodes])];
  return [
    ["allocations_total", {}, total("allocate")],
    ["releases_total", {}, total("release")],
    ...CAUSES.map((reason): Sample => ["reclaims_total", { reason }, total(`reclaim:${reason}`)]),
    ...codes.map((code): Sample => ["failures_total", { code }, total(`failure:${code}`)]),
  ];
}
