import { contains, formatAddress, isSameAddress, overlaps, type Address, type Span } from "./address.ts";
import type { Network } from "./config.ts";
import type { Range, RangeSet } from "./ranges.ts";

/** What is never chosen automatically. */
export const withheldSpans = ({ exclude, onRequest }: Network): Span[] => [...exclude, ...onRequest];

/** What is left of a range without its gateway and the exclusions. The cost ignores their size. */
function usableSpans(range: Range, exclude: readonly Span[]): Span[] {
  const { family, gateway } = range;
  const holes = [...exclude, { family: gateway.family, first: gateway.value, last: gateway.value }]
    .filter((hole) => overlaps(hole, range))
    .sort((one, other) => (one.first < other.first ? -1 : 1));
  const spans: Span[] = [];
  let first = range.first;
  for (const hole of holes) {
    if (hole.first > first) spans.push({ family, first, last: hole.first - 1n });
    if (hole.last >= first) first = hole.last + 1n;
  }
  return first <= range.last ? [...spans, { family, first, last: range.last }] : spans;
}

export function capacityOf(set: RangeSet, exclude: readonly Span[]): bigint {
  return set
    .flatMap((range) => usableSpans(range, exclude))
    .reduce((sum, span) => sum + span.last - span.first + 1n, 0n);
}

export function isUsable(range: Range, exclude: readonly Span[], address: Address): boolean {
  return !isSameAddress(range.gateway, address) && !exclude.some((span) => contains(span, address));
}

/** The set's ranges as one round that starts just after `last` and ends on it. */
function roundFrom(set: RangeSet, last: Address | undefined): RangeSet {
  const index = last ? set.findIndex((range) => contains(range, last)) : -1;
  const current = set[index];
  if (!last || !current) return set;
  const rest = { ...current, first: last.value + 1n };
  return [rest, ...set.slice(index + 1), ...set.slice(0, index), { ...current, last: last.value }];
}

/** An ADD may pass hundreds of addresses, so IPv4's are written a last part at a time. */
function firstFreeIn({ family, first, last }: Span, isTaken: (address: string) => boolean): bigint | undefined {
  for (let value = first; value <= last; value++) {
    const text = formatAddress({ family, value });
    if (!isTaken(text)) return value;
    if (family === 6) continue;
    const [head, from] = [text.slice(0, text.lastIndexOf(".") + 1), Number(value & 255n)];
    const to = Math.min(255, from + Number(last - value));
    for (let part = from + 1; part <= to; part++) if (!isTaken(`${head}${part}`)) return value + BigInt(part - from);
    value |= 255n;
  }
  return undefined;
}

/** host-local's order. Each step but the last passes a taken address, so the range's size costs nothing. */
export function nextAddress(
  set: RangeSet,
  exclude: readonly Span[],
  last: Address | undefined,
  isTaken: (address: string) => boolean,
): Address | undefined {
  for (const range of roundFrom(set, last)) {
    for (const span of usableSpans(range, exclude)) {
      const value = firstFreeIn(span, isTaken);
      if (value !== undefined) return { family: span.family, value };
    }
  }
  return undefined;
}
