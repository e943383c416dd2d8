// The verdicts on each network's leases, which several checks share.
import { messageOf } from "../../core/errors.ts";
import { inspect, type Assessment, type Judgement } from "../../reclaim/judge.ts";
import type { Session } from "../../store/session.ts";
import { isHeld, sortedByAddress } from "../../operator/usage.ts";
import { AS_ROOT, fail, isDenied, skipped, toolFailed, type Finding } from "../finding.ts";
import type { Gathered } from "./gathered.ts";

export interface Inspection {
  readonly session: Session;
  readonly assessment: Assessment;
  /** By address. */
  readonly held: readonly Judgement[];
}

export async function inspectNetworks(sessions: Gathered<Session>): Promise<Gathered<Inspection>> {
  const values: Inspection[] = [];
  const errors = [...sessions.errors];
  for (const session of sessions.values) {
    try {
      const assessment = await inspect(session);
      values.push({ session, assessment, held: sortedByAddress(assessment.judgements.filter(isHeld)) });
    } catch (error) {
      errors.push(isDenied(error) ? error : new Error(`network ${session.network.name}: ${messageOf(error)}`));
    }
  }
  return { values, errors };
}

export function uninspected(error: unknown): Finding {
  const message = `leases cannot be read: ${messageOf(error)}`;
  return isDenied(error) ? skipped(message, AS_ROOT) : fail(message, "Repair what it names, and run doctor again.");
}

export const NO_NETWORKS = skipped(
  "this node has no network of host-local's or ours",
  "Run it once the node has a network config, or name the folder of its leases with --data-dir.",
);

/** Says why some of the node went unseen, if it did. */
export function partialView({ session, assessment }: Inspection): Finding[] {
  const toolProblem = assessment.namespaces.problem;
  const problem = toolProblem ?? assessment.problem;
  if (problem === undefined) return [];
  const message = `${session.network.name}: the whole node cannot be seen: ${problem}`;
  return [toolProblem === undefined ? skipped(message, AS_ROOT) : toolFailed(message)];
}

/** Runs a check that looks at one network at a time. */
export function forEachNetwork(
  { values, errors }: Gathered<Inspection>,
  check: (inspection: Inspection) => Finding[],
): Finding[] {
  if (values.length + errors.length === 0) return [NO_NETWORKS];
  return [...values.flatMap(check), ...errors.map(uninspected)];
}
