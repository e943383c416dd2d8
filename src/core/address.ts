// ip-num checks and parses IPv4, and sizes prefixes. The rest of it is too slow for a call that lives 30 ms:
// - its IPv6 parser, formatter and CIDR ranges first compile a huge pattern, a tenth of a whole ADD. Node's URL parser
//   does IPv6 here, and has Go's grammar and Go's short form;
// - its numbers are built through strings of bits, and an ADD may format and compare every address of a range.
import { IPv4 } from "ip-num/dist/src/IPNumber.js";
import { IPv4Prefix, IPv6Prefix } from "ip-num/dist/src/Prefix.js";
import { Validator } from "ip-num/dist/src/Validator.js";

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

const IPV6_CHARACTERS = /^[0-9a-fA-F:.]{2,45}$/;
const MAPPED_PREFIX = 96;

export const bitsOf = (family: Family): number => (family === 4 ? 32 : 128);

const isIpv4 = (text: string): boolean => Validator.IPV4_PATTERN.test(text);

/** RFC 5952, because a lease's file name must be the one that host-local would choose. */
const shortenIpv6 = (text: string): string => new URL(`http://[${text}]`).hostname.slice(1, -1);

/** An IPv4-mapped IPv6 address is the IPv4 address, as in Go. */
export function parseAddress(text: string): Address | undefined {
  if (isIpv4(text)) return { family: 4, value: new IPv4(text).getValue() };
  if (!IPV6_CHARACTERS.test(text) || !URL.canParse(`http://[${text}]`)) return undefined;
  const [before = "", after = ""] = shortenIpv6(text)
    .split("::")
    .map((half) => half.split(":").reduce((hex, group) => hex + group.padStart(4, "0"), ""));
  const value = BigInt(`0x${before.padEnd(32 - after.length, "0")}${after}`);
  return value >> 32n === 0xffffn ? { family: 4, value: value & 0xffffffffn } : { family: 6, value };
}

/** ip-num's CIDR grammar is not Go's: it has no IPv4-mapped prefixes. */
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

export function formatAddress({ family, value }: Address): string {
  if (family === 6) {
    return shortenIpv6(
      value
        .toString(16)
        .padStart(32, "0")
        .replace(/.{4}(?!$)/g, "$&:"),
    );
  }
  const bits = Number(value);
  return `${bits >>> 24}.${(bits >>> 16) & 255}.${(bits >>> 8) & 255}.${bits & 255}`;
}

export const addressOfCidr = (cidr: string): string => cidr.slice(0, cidr.indexOf("/"));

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
  if (isIpv4(text)) return true;
  const address = parseAddress(text);
  return address !== undefined && formatAddress(address) === text;
}
