// How full a network is.
import { parseAddress, type Span } from "../core/address.ts";
import type { Network } from "../core/config.ts";
import { capacityOf, isUsable, withheldSpans } from "../core/next-address.ts";
import type { RememberedPod } from "../core/past-use.ts";
import { formatRangeSet, isInRanges, rangeFor, type RangeSet } from "../core/ranges.ts";
import type { Judgement } from "../rules/plan.ts";
import { recallPastUse } from "../store/past-use-file.ts";
import type { Session } from "../store/session.ts";
import { readStore } from "../store/store.ts";

export interface RangeUsage {
  readonly range: string;
  /** What a pod can get without asking for an address. */
  readonly capacity: bigint;
  /** The leases that take up part of that capacity. */
  readonly judgements: readonly Judgement[];
  /** What `onRequest` sets aside, if anything. */
  readonly onRequest: { readonly capacity: number; readonly used: number } | undefined;
}

function leasedOutside(set: RangeSet, spans: readonly Span[], judgements: readonly Judgement[]): Judgement[] {
  return judgements.filter(({ lease }) => {
    const address = parseAddress(lease.address);
    const range = address && rangeFor(set, address);
    return range !== undefined && address !== undefined && isUsable(range, spans, address);
  });
}

export function usageOf(network: Network, all: readonly Judgement[]): RangeUsage[] {
  const withheld = withheldSpans(network);
  return network.rangeSets.map((set) => {
    const capacity = capacityOf(set, withheld);
    const judgements = leasedOutside(set, withheld, all);
    const setAside = Number(capacityOf(set, network.exclude) - capacity);
    const onRequest =
      setAside > 0
        ? { capacity: setAside, used: leasedOutside(set, network.exclude, all).length - judgements.length }
        : undefined;
    return { range: formatRangeSet(set), capacity, judgements, onRequest };
  });
}

/** With `sticky`: the free addresses that were some pod's last. */
export function rememberedPods({ network, paths }: Session): RememberedPod[] | undefined {
  if (!network.sticky) return undefined;
  const store = readStore(paths);
  const pods = recallPastUse(store, network)?.rememberedPods() ?? [];
  return pods.filter(({ address }) => !store.leased.has(address) && isInRanges(network.rangeSets, address));
}

/** Undefined when the network's ranges are not known. */
export function totalCapacity(usage: readonly RangeUsage[]): number | undefined {
  return usage.length > 0 ? Number(usage.reduce((sum, { capacity }) => sum + capacity, 0n)) : undefined;
}

/** IPv4 first, each family in numeric order. */
export function sortedByAddress<Item extends Judgement>(judgements: readonly Item[]): Item[] {
  const keyed = judgements.map((item) => ({ item, ...(parseAddress(item.lease.address) ?? { family: 0, value: 0n }) }));
  return keyed
    .sort((one, other) => one.family - other.family || Number(one.value - other.value))
    .map(({ item }) => item);
}

/** A dead lease whose file somebody deleted is a lease no more. */
export const isHeld = ({ lease, verdict }: Judgement): boolean => lease.file !== undefined || verdict.state !== "dead";
