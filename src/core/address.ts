import { IPv4 } from "ip-num/dist/src/IPNumber.js";
import { IPv4Prefix, IPv6Prefix } from "ip-num/dist/src/Prefix.js";

export type Family = 4 | 6;

export interface Address {
  readonly family: Family;
  readonly value: bigint;
}

/** The address keeps its host bits: `10.1.42.1/24` is a gateway and its subnet. */
export interface Cidr {
  readonly address: Address;
  readonly prefix: number;
}

/** Both ends are included. */
export interface Span {
  readonly family: Family;
  readonly first: bigint;
  readonly last: bigint;
}

// The syntax is Go's, which is stricter than ip-num's: no leading zeros, no zone.
const OCTET = "(?:25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
const DOTTED = new RegExp(`^(?:${OCTET}\\.){3}${OCTET}$`);
const HEX_GROUP = /^[0-9a-fA-F]{1,4}$/;
const LONGEST_ADDRESS = 45;
const MAPPED_PREFIX = 96;

export const bitsOf = (family: Family): number => (family === 4 ? 32 : 128);

function expandGroups(text: string): string[] | undefined {
  const tail = text.slice(text.lastIndexOf(":") + 1);
  if (DOTTED.test(tail)) {
    const hex = new IPv4(tail).getValue().toString(16).padStart(8, "0");
    return expandGroups(`${text.slice(0, -tail.length)}${hex.slice(0, 4)}:${hex.slice(4)}`);
  }
  const [before = [], after, ...more] = text.split("::").map((half) => (half === "" ? [] : half.split(":")));
  if (!after) return before.length === 8 ? before : undefined;
  const omitted = 8 - before.length - after.length;
  return omitted < 1 || more.length > 0 ? undefined : [...before, ...Array<string>(omitted).fill("0"), ...after];
}

/** An IPv4-mapped IPv6 address is the IPv4 address, as in Go. */
export function parseAddress(text: string): Address | undefined {
  if (DOTTED.test(text)) return { family: 4, value: new IPv4(text).getValue() };
  if (text.length > LONGEST_ADDRESS || !text.includes(":")) return undefined;
  const groups = expandGroups(text);
  if (!groups?.every((group) => HEX_GROUP.test(group))) return undefined;
  // The groups are checked already, and ip-num's IPv6 would spend a millisecond of each call on checking them again.
  const value = BigInt(`0x${groups.map((group) => group.padStart(4, "0")).join("")}`);
  return value >> 32n === 0xffffn ? { family: 4, value: value & 0xffffffffn } : { family: 6, value };
}

export function parseCidr(text: string): Cidr | undefined {
  const [, addressText = "", prefixText] = /^([^/]+)\/(\d+)$/.exec(text) ?? [];
  const address = parseAddress(addressText);
  const writtenBits = addressText.includes(":") ? 128 : 32;
  const prefix = Number(prefixText);
  if (!address || prefix > writtenBits) return undefined;
  return { address, prefix: writtenBits === bitsOf(address.family) ? prefix : Math.max(0, prefix - MAPPED_PREFIX) };
}

/** Any prefix length is dropped. */
export function parseAddressOrCidr(text: string): Address | undefined {
  return text.includes("/") ? parseCidr(text)?.address : parseAddress(text);
}

/** An address, a CIDR or `first-last`. */
export function parseSpan(text: string): Span | undefined {
  const cidr = parseCidr(text);
  if (cidr) return spanOf(cidr);
  const ends = text.split("-", 3).map((end) => parseAddress(end.trim()));
  const [first, last] = [ends[0], ends.at(-1)];
  if (ends.length > 2 || !first || last?.family !== first.family || last.value < first.value) return undefined;
  return { family: first.family, first: first.value, last: last.value };
}

/** RFC 5952, because a lease's file name must be the one that host-local would choose. */
function formatIpv6(value: bigint): string {
  const groups = [112n, 96n, 80n, 64n, 48n, 32n, 16n, 0n].map((shift) => ((value >> shift) & 0xffffn).toString(16));
  let longest = { start: 0, length: 0 };
  for (let index = 0, run = 0; index < groups.length; index++) {
    run = groups[index] === "0" ? run + 1 : 0;
    if (run > longest.length) longest = { start: index - run + 1, length: run };
  }
  if (longest.length < 2) return groups.join(":");
  return `${groups.slice(0, longest.start).join(":")}::${groups.slice(longest.start + longest.length).join(":")}`;
}

export function formatAddress({ family, value }: Address): string {
  if (family === 6) return formatIpv6(value);
  const bits = Number(value);
  return `${bits >>> 24}.${(bits >>> 16) & 255}.${(bits >>> 8) & 255}.${bits & 255}`;
}

export function formatCidr({ address, prefix }: Cidr): string {
  return `${formatAddress(address)}/${prefix}`;
}

export function formatSpan({ family, first, last }: Span): string {
  return `${formatAddress({ family, value: first })}-${formatAddress({ family, value: last })}`;
}

export function spanOf({ address: { family, value }, prefix }: Cidr): Span {
  const size = (family === 4 ? IPv4Prefix : IPv6Prefix).fromNumber(BigInt(prefix)).toRangeSize();
  const first = value - (value % size);
  return { family, first, last: first + size - 1n };
}

export function contains(span: Span, { family, value }: Address): boolean {
  return span.family === family && span.first <= value && value <= span.last;
}

export function overlaps(one: Span, other: Span): boolean {
  return one.family === other.family && one.first <= other.last && other.first <= one.last;
}

export function isSameAddress(one: Address, other: Address): boolean {
  return one.family === other.family && one.value === other.value;
}

/** Whether the text is an address exactly as host-local would write it. */
export function isCanonical(text: string): boolean {
  if (DOTTED.test(text)) return true;
  const address = parseAddress(text);
  return address !== undefined && formatAddress(address) === text;
}
