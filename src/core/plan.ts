// Chooses an ADD's addresses, with host-local's rules and its words. Nothing is changed until all are found.
import { contains, formatAddress, isCanonical, isSameAddress, parseAddress, type Address } from "./address.ts";
import type { Network } from "./config.ts";
import { ErrorCode, Failure } from "./errors.ts";
import { isUsable, nextAddress, withheldSpans } from "./next-address.ts";
import type { PastUse } from "./past-use.ts";
import { formatRangeSet, isInRanges, rangeFor, type Range, type RangeSet } from "./ranges.ts";

export interface Pool {
  /** Leased, or known to be in use by another sandbox. */
  isTaken(address: string): boolean;
  isNodeAddress(address: string): boolean;
  lastReserved(setIndex: number): Address | undefined;
  /** Only with `sticky` or `reuse: "longest-idle"`. */
  readonly past?: PastUse | undefined;
}

/** The sandbox that wants addresses. */
export interface AddressRequest {
  readonly containerId: string;
  readonly ifname?: string;
  /** As `namespace/name`. */
  readonly pod?: string | undefined;
  readonly requests: readonly Address[];
  /** What this container and interface already lease. */
  readonly held: readonly string[];
  /** What they leased until a sweep during this call. */
  readonly previous: readonly string[];
}

export interface Assignment {
  readonly address: Address;
  readonly range: Range;
  /** Why one of our keys chose it. The set's place in the round then stays where it is. */
  readonly outOfTurn?: string;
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
  const unavailable = (): string =>
    inRange(index, `requested IP address ${address} is not available in range set ${formatRangeSet(set)}`);
  if (!isUsable(wanted.range, network.exclude, wanted.address)) {
    throw new Failure(ErrorCode.invalidConfig, `${unavailable()} (it is listed in "exclude")`);
  }
  if (pool.isTaken(address)) return { code: ErrorCode.addressTaken, message: unavailable(), set, address };
  const isSetAside = network.onRequest.some((span) => contains(span, wanted.address));
  return isSetAside ? { ...wanted, outOfTurn: 'it was asked for, and is listed in "onRequest"' } : wanted;
}

const outOfTurn = (assignment: Assignment | undefined, why: string): Assignment | undefined =>
  assignment && { ...assignment, outOfTurn: why };

function assignmentIn(set: RangeSet, address: Address | undefined): Assignment | undefined {
  const range = address && rangeFor(set, address);
  return range && { address, range };
}

/** The first of the addresses that lies in the set. Few are parsed, since that is slow. */
function firstIn(set: RangeSet, addresses: Iterable<string>, accepts: (text: string) => boolean): string | undefined {
  const isIpv6 = set[0]?.family === 6;
  for (const text of addresses) {
    if (text.includes(":") === isIpv6 && accepts(text) && isInRanges([set], text)) return text;
  }
  return undefined;
}

/** `past` only orders the choice: this finds an address whenever one is free. */
function chooseFree(
  network: Network,
  index: number,
  set: RangeSet,
  request: AddressRequest,
  pool: Pool,
): Assignment | undefined {
  const { past } = pool;
  const withheld = withheldSpans(network);
  const isBusy = (text: string): boolean => pool.isTaken(text) || pool.isNodeAddress(text);
  const isFree = (text: string): boolean => {
    const found = isBusy(text) || !isCanonical(text) ? undefined : assignmentIn(set, parseAddress(text));
    return found !== undefined && isUsable(found.range, withheld, found.address);
  };
  const firstFree = (addresses: Iterable<string>, passesOver?: (text: string) => boolean): Assignment | undefined =>
    assignmentIn(set, parseAddress(firstIn(set, addresses, (text) => !passesOver?.(text) && isFree(text)) ?? ""));
  const inTurn = (passesOver: (text: string) => boolean): Assignment | undefined =>
    assignmentIn(set, nextAddress(set, withheld, pool.lastReserved(index), passesOver));

  const previous = firstFree(request.previous);
  if (previous || !past) return previous ?? inTurn(isBusy);

  const own = network.sticky ? firstIn(set, past.addressesOf(request), () => true) : undefined;
  if (own !== undefined && isFree(own)) return outOfTurn(firstFree([own]), "it was this pod's last address");
  const remembered = network.sticky ? past.rememberedAddresses() : new Set();
  const isRemembered = (text: string): boolean => remembered.has(text);
  const isIdle = (text: string): boolean => network.reuse === "longest-idle" && past.used.has(text);
  return (
    inTurn((text) => isIdle(text) || isRemembered(text) || isBusy(text)) ??
    outOfTurn(firstFree(past.used, isRemembered) ?? firstFree(past.used), "it had been free the longest") ??
    inTurn(isBusy)
  );
}

export const describeFullSet = (set: RangeSet): string =>
  `no IP addresses available in range set: ${formatRangeSet(set)}`;

function choose(
  network: Network,
  index: number,
  set: RangeSet,
  request: AddressRequest,
  pool: Pool,
): Assignment | Refusal {
  const held = request.held.find((address) => isInRanges([set], address));
  if (held !== undefined) {
    const message = inRange(
      index,
      `${held} has been allocated to ${request.containerId}, duplicate allocation is not allowed`,
    );
    return { code: ErrorCode.duplicate, message, set, address: held };
  }
  return (
    chooseFree(network, index, set, request, pool) ?? {
      code: ErrorCode.rangeFull,
      message: inRange(index, describeFullSet(set)),
      set,
    }
  );
}

export function planAllocation(network: Network, request: AddressRequest, pool: Pool): Assignment[] | Refusal {
  const unmet = new Map(request.requests.map((address) => [formatAddress(address), address]));
  const assignments: Assignment[] = [];
  for (const [index, set] of network.rangeSets.entries()) {
    const wanted = [...unmet.values()].map((address) => assignmentIn(set, address)).find(Boolean);
    const outcome = wanted
      ? grantRequest(network, index, set, wanted, pool)
      : choose(network, index, set, request, pool);
    if ("code" in outcome) return outcome;
    assignments.push(outcome);
    unmet.delete(formatAddress(outcome.address));
  }
  if (unmet.size === 0) return assignments;
  const addresses = [...unmet.keys()].slice(0, 20).join(" ");
  throw new Failure(ErrorCode.invalidConfig, `failed to allocate all requested IPs: ${addresses}`);
}
