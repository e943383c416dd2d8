// The verdicts on each network's leases, which several checks share.
import { parseAddress, type Cidr } from "../../core/address.ts";
import { DEFAULT_DATA_DIR } from "../../core/config.ts";
import { messageOf } from "../../core/errors.ts";
import { podName } from "../../core/lease.ts";
import { hostCidr, isWithin } from "../../core/subnets.ts";
import { PROGRAM } from "../../core/versions.ts";
import type { Judgement } from "../../rules/plan.ts";
import { inspect, type Look } from "../../sweep/look.ts";
import type { Session } from "../../store/session.ts";
import { isHeld, sortedByAddress } from "../../operator/usage.ts";
import { AS_ROOT, isDenied, shellWord, skipped, toolFailed, unreadable, type Finding } from "../finding.ts";
import type { Gathered } from "./gathered.ts";

export interface Inspection {
  readonly session: Session;
  readonly look: Look;
  /** By address. */
  readonly held: readonly Judgement[];
}

export async function inspectNetworks(sessions: Gathered<Session>): Promise<Gathered<Inspection>> {
  const values: Inspection[] = [];
  const errors = [...sessions.errors];
  for (const session of sessions.values) {
    try {
      const look = await inspect(session, { entersAll: true });
      values.push({ session, look, held: sortedByAddress(look.plan.judgements.filter(isHeld)) });
    } catch (error) {
      errors.push(
        isDenied(error)
          ? error
          : new Error(`leases cannot be read: network ${session.network.name}: ${messageOf(error)}`),
      );
    }
  }
  return { values, errors };
}

export function isLeasedFrom(subnets: readonly Cidr[], { lease }: Judgement): boolean {
  const address = parseAddress(lease.address);
  return address !== undefined && subnets.some((subnet) => isWithin(hostCidr(address), subnet));
}

/** One of our commands, aimed at the same network as this run. */
export function commandFor({ host, network }: Session, words: string): string {
  const flags = [
    `--network ${network.name}`,
    network.dataDir === DEFAULT_DATA_DIR ? [] : `--data-dir ${shellWord(network.dataDir)}`,
    host.root === "/" ? [] : `--root ${shellWord(host.root)}`,
  ];
  return `\`${PROGRAM} ${words} ${flags.flat().join(" ")}\``;
}

/** "10.1.42.7 (default/web)" */
export function describeLease({ lease: { address, containerId }, record }: Judgement): string {
  return `${address} (${podName(record.pod) ?? (containerId ? `container ${containerId.slice(0, 13)}` : "no owner")})`;
}

export const NO_NETWORKS = skipped(
  "this node has no network of host-local's or ours",
  "Run it once the node has a network config, or name the folder of its leases with --data-dir.",
);

export const rangesUnknown = (message: string): Finding =>
  skipped(message, "It needs the network's config on this node, and for flannel its subnet.env.");

/** Says why some of the node went unseen, if it did. */
export function partialView({ session, look }: Inspection): Finding[] {
  const toolProblem = look.view.wireProblem;
  const problem = toolProblem ?? look.plan.problem;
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
  const fix = "Repair what it names, and run doctor again.";
  return [...values.flatMap(check), ...errors.map((error) => unreadable(error, "fail", fix))];
}
