// A lease as `list`, `sweep` and `release` show it.
import { podName } from "../../core/lease.ts";
import type { State } from "../../rules/verdict.ts";
import type { Host } from "../../host/host.ts";
import type { Judgement } from "../../rules/plan.ts";
import { formatAge, isOnScreen, shortId, STATE_COLOURS, type Cell } from "./terminal.ts";

/** These fields are a public interface. */
export interface LeaseView {
  readonly address: string;
  readonly containerId: string;
  readonly ifname: string;
  readonly netns: string | null;
  readonly pod: string | null;
  readonly ageSeconds: number | null;
  readonly state: State;
  readonly reason: string;
}

/** By the uptime clock where that can tell, and otherwise by the file's date. */
function ageOf(host: Host, { lease, record }: Judgement): number | null {
  const isOfThisBoot = record.origin === "add" && record.node.boot === host.identity().boot;
  const seconds = isOfThisBoot ? host.uptime() - record.uptime : (Date.now() - (lease.file?.modified || NaN)) / 1000;
  return seconds >= 0 ? Math.floor(seconds) : null;
}

export function viewOf(host: Host, judgement: Judgement): LeaseView {
  const { lease, record, verdict } = judgement;
  return {
    address: lease.address,
    containerId: lease.containerId,
    ifname: lease.ifname,
    netns: record.sandbox?.path ?? null,
    pod: podName(record.pod) ?? null,
    ageSeconds: ageOf(host, judgement),
    state: verdict.state,
    reason: verdict.reason,
  };
}

export const LEASE_HEADING = ["ADDRESS", "POD", "CONTAINER", "AGE", "VERDICT", "REASON"];

export function leaseRow({ address, pod, containerId, ageSeconds, state, reason }: LeaseView): Cell[] {
  return [
    address,
    pod ?? "-",
    shortId(containerId),
    ageSeconds === null ? "-" : formatAge(ageSeconds),
    [state, STATE_COLOURS[state]],
    reason,
  ];
}

const LEAST_URGENT_FIRST: readonly State[] = ["alive", "unwatched", "dead", "ghost", "unknown"];

/** On a screen, the leases that need attention come last, where they are seen without scrolling. */
export function inReadingOrder<Item extends Pick<LeaseView, "state">>(leases: readonly Item[]): readonly Item[] {
  const rank = ({ state }: Item): number => LEAST_URGENT_FIRST.indexOf(state);
  return isOnScreen() ? leases.toSorted((one, other) => rank(one) - rank(other)) : leases;
}
