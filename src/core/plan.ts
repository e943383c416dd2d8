// Chooses an ADD's addresses, with host-local's rules and its words. Nothing is changed until all are found.
import { formatAddress, isSameAddress, parseAddress } from "./address.ts";
import type { Address } from "./address.ts";
import type { Network } from "./config.ts";
import { ErrorCode, Failure } from "./errors.ts";
import { isUsable, nextAddress } from "./next-address.ts";
import { formatRangeSet, isInRanges, rangeFor } from "./ranges.ts";
import type { Range, RangeSet } from "./ranges.ts";

export interface Pool {
  /** Leased, or known to be in use by another sandbox. */
  isTaken(address: string): boolean;
  isNodeAddress(address: string): boolean;
  lastReserved(setIndex: number): Address | undefined;
}

export interface Wish {
  readonly containerId: string;
  readonly requests: readonly Address[];
  /** What this container and interface already lease. */
  readonly held: readonly string[];
  /** What they leased until the sweep in this call. */
  readonly previous: readonly string[];
}

export interface Assignment {
  readonly address: Address;
  readonly range: Range;
}

/** A "no" that a sweep might turn into a "yes". */
export interface Refusal {
  readonly code: typeof ErrorCode.rangeFull | typeof ErrorCode.duplicate | typeof ErrorCode.addressTaken;
  readonly message: string;
  readonly set: RangeSet;
  readonly address?: string;
}

const inRange = (index: number, cause: string): string => `failed to allocate for range ${index}: ${cause}`;

function grantRequest(
  network: Network,
  index: number,
  set: RangeSet,
  wanted: Assignment,
  pool: Pool,
): Assignment | Refusal {
  const address = formatAddress(wanted.address);
  if (isSameAddress(wanted.range.gateway, wanted.address)) {
    throw new Failure(ErrorCode.invalidConfig, inRange(index, `requested ip ${address} is subnet's gateway`));
  }
  const message = inRange(
    index,
    `requested IP address ${address} is not available in range set ${formatRangeSet(set)}`,
  );
  if (!isUsable(wanted.range, network.exclude, wanted.address)) {
    throw new Failure(ErrorCode.invalidConfig, `${message} (it is listed in "exclude")`);
  }
  return pool.isTaken(address) ? { code: ErrorCode.addressTaken, message, set, address } : wanted;
}

function assignmentsIn(set: RangeSet, addresses: readonly (Address | undefined)[]): Assignment[] {
  return addresses.flatMap((address) => {
    const range = address && rangeFor(set, address);
    return range ? [{ address, range }] : [];
  });
}

function choose(network: Network, index: number, set: RangeSet, wish: Wish, pool: Pool): Assignment | Refusal {
  const held = wish.held.find((address) => isInRanges([set], address));
  if (held !== undefined) {
    const message = inRange(
      index,
      `${held} has been allocated to ${wish.containerId}, duplicate allocation is not allowed`,
    );
    return { code: ErrorCode.duplicate, message, set, address: held };
  }
  const isBusy = (address: string): boolean => pool.isTaken(address) || pool.isNodeAddress(address);
  const previous = assignmentsIn(set, wish.previous.filter((address) => !isBusy(address)).map(parseAddress));
  const chosen =
    previous.find(({ range, address }) => isUsable(range, network.exclude, address)) ??
    assignmentsIn(set, [nextAddress(set, network.exclude, pool.lastReserved(index), isBusy)])[0];
  const message = inRange(index, `no IP addresses available in range set: ${formatRangeSet(set)}`);
  return chosen ?? { code: ErrorCode.rangeFull, message, set };
}

export function planAllocation(network: Network, wish: Wish, pool: Pool): Assignment[] | Refusal {
  const unmet = new Map(wish.requests.map((address) => [formatAddress(address), address]));
  const assignments: Assignment[] = [];
  for (const [index, set] of network.rangeSets.entries()) {
    const [wanted] = assignmentsIn(set, [...unmet.values()]);
    const outcome = wanted ? grantRequest(network, index, set, wanted, pool) : choose(network, index, set, wish, pool);
    if ("code" in outcome) return outcome;
    assignments.push(outcome);
    unmet.delete(formatAddress(outcome.address));
  }
  if (unmet.size === 0) return assignments;
  const addresses = [...unmet.keys()].slice(0, 20).join(" ");
  throw new Failure(ErrorCode.invalidConfig, `failed to allocate all requested IPs: ${addresses}`);
}
