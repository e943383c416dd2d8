// What the switch will win back. It only looks.
import type { Network } from "../core/config.ts";
import { messageOf } from "../core/errors.ts";
import { plural } from "../core/text.ts";
import { isReclaimable } from "../rules/verdict.ts";
import { PROGRAM } from "../core/versions.ts";
import { openHost } from "../host/host.ts";
import { logLine } from "../host/output.ts";
import { inspect } from "../sweep/look.ts";
import { openSession } from "../store/session.ts";
import { isHeld } from "../operator/usage.ts";

export interface LeaseCount {
  readonly network: string;
  readonly total: number;
  /** Dead or ghosts. */
  readonly leaked: number;
  /** No process and not listed, but too recently seen to be called ghosts. */
  readonly suspected: number;
  readonly unknown: number;
}

/** Undefined when the leases cannot be read, which is no reason to fail an install. */
export async function countLeases(root: string, network: Network): Promise<LeaseCount | undefined> {
  try {
    const { judgements } = (await inspect(openSession(openHost(root), network, logLine))).plan;
    const verdicts = judgements.filter(isHeld).map(({ verdict }) => verdict);
    return {
      network: network.name,
      total: verdicts.length,
      leaked: verdicts.filter(isReclaimable).length,
      suspected: verdicts.filter((verdict) => verdict.state === "alive" && verdict.isStarting).length,
      unknown: verdicts.filter(({ state }) => state === "unknown").length,
    };
  } catch (error) {
    logLine(`cannot count the leaked addresses of ${network.name}: ${messageOf(error)}`);
    return undefined;
  }
}

export function stepsForLeases(leases: LeaseCount | undefined, network: Network, restart?: string): string[] {
  if (network.reclaim !== "on") {
    return [`"reclaim" is "${network.reclaim}", so no leaked address is taken back until it is "on".`];
  }
  const { suspected = 0, unknown = 0 } = leases ?? {};
  const steps = [];
  if (suspected > 0) {
    steps.push(
      `${plural(suspected, "sandbox", "sandboxes")} with no process will be taken for ghosts ${network.gracePeriod} s after ` +
        "the next pod start or sweep. If pods are waiting for addresses now, restart the container runtime, " +
        `which keeps running pods${restart === undefined ? "." : `: ${restart}`}`,
    );
  }
  if (unknown > 0) steps.push(`${plural(unknown, "lease")} cannot be judged from here. See why: ${PROGRAM} list`);
  return steps;
}
