import {
  contains,
  formatAddress,
  formatCidr,
  formatSpan,
  overlaps,
  parseAddress,
  spanOf,
  bitsOf,
  type Address,
  type Cidr,
  type Span,
} from "./address.ts";
import { ErrorCode, Failure } from "./errors.ts";

export interface Range extends Span {
  readonly subnet: Cidr;
  readonly gateway: Address;
}

/** A sandbox gets one address from each range set. */
export type RangeSet = readonly Range[];

export interface RangeConfig {
  readonly subnet?: Cidr | undefined;
  readonly rangeStart?: Address | undefined;
  readonly rangeEnd?: Address | undefined;
  readonly gateway?: Address | undefined;
}

export const formatRangeSet = (set: RangeSet): string => set.map(formatSpan).join(",");

export function rangeFor(set: RangeSet, address: Address): Range | undefined {
  return set.find((range) => contains(range, address));
}

export function isInRanges(sets: readonly RangeSet[], text: string): boolean {
  const address = parseAddress(text);
  return address !== undefined && sets.some((set) => rangeFor(set, address));
}

// The messages in this file are host-local's, word for word: people search for them.
function invalidSet(index: number, cause: string, details?: string): Failure {
  return new Failure(ErrorCode.invalidConfig, `invalid range set ${index}: ${cause}`, details);
}

function buildRange({ subnet, rangeStart, rangeEnd, gateway }: RangeConfig, index: number): Range {
  if (!subnet) throw invalidSet(index, "a range has no subnet");
  const whole = spanOf(subnet);
  const { family } = whole;
  const name = formatCidr(subnet);
  // One or two addresses leave no room for a network address, a broadcast address or the default gateway.
  const isPointToPoint = subnet.prefix > bitsOf(family) - 2;
  if (isPointToPoint && gateway?.family !== family) {
    throw invalidSet(index, `Network ${name} too small to allocate from`, `give it an IPv${family} "gateway"`);
  }
  if (subnet.address.value !== whole.first) {
    const network = formatAddress({ family, value: whole.first });
    throw invalidSet(
      index,
      `Network has host bits set. For a subnet mask of length ${subnet.prefix} the network address is ${network}`,
    );
  }
  const isBackwards = rangeStart && rangeEnd?.family === family && rangeEnd.value < rangeStart.value;
  if (rangeStart && (!contains(whole, rangeStart) || isBackwards)) {
    throw invalidSet(index, `RangeStart ${formatAddress(rangeStart)} not in network ${name}`);
  }
  const first = rangeStart?.value ?? whole.first + (isPointToPoint ? 0n : 1n);
  if (rangeEnd && !contains({ ...whole, first }, rangeEnd)) {
    throw invalidSet(index, `RangeEnd ${formatAddress(rangeEnd)} not in network ${name}`);
  }
  const beforeBroadcast = family === 4 && !isPointToPoint && first < whole.last ? whole.last - 1n : whole.last;
  const last = rangeEnd?.value ?? beforeBroadcast;
  return { family, first, last, subnet, gateway: gateway ?? { family, value: whole.first + 1n } };
}

function buildRangeSet(configs: readonly RangeConfig[], index: number): RangeSet {
  if (configs.length === 0) throw invalidSet(index, "empty range set");
  const set = configs.map((config) => buildRange(config, index));
  if (set.some((range) => range.family !== set[0]?.family)) throw invalidSet(index, "mixed address families");
  set.forEach((range, position) => {
    const other = set.slice(position + 1).find((later) => overlaps(range, later));
    if (other) throw invalidSet(index, `subnets ${formatSpan(range)} and ${formatSpan(other)} overlap`);
  });
  return set;
}

export function buildRangeSets(configs: readonly (readonly RangeConfig[])[]): RangeSet[] {
  const sets = configs.map(buildRangeSet);
  sets.forEach((set, index) => {
    const clash = sets.findIndex(
      (other, later) => later > index && set.some((range) => other.some((next) => overlaps(range, next))),
    );
    if (clash >= 0) throw new Failure(ErrorCode.invalidConfig, `range set ${index} overlaps with ${clash}`);
  });
  return sets;
}
