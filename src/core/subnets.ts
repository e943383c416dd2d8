// Comparing whole subnets.
import { bitsOf, formatCidr, overlaps, parseCidr, spanOf, type Address, type Cidr, type Span } from "./address.ts";

export const hostCidr = (address: Address): Cidr => ({ address, prefix: bitsOf(address.family) });

export const isHostCidr = ({ address, prefix }: Cidr): boolean => prefix === bitsOf(address.family);

/** Without its host bits: `10.1.42.0/24` for `10.1.42.1/24`. */
export const formatSubnet = (cidr: Cidr): string =>
  formatCidr({ ...cidr, address: { ...cidr.address, value: spanOf(cidr).first } });

export const cidrsOverlap = (one: Cidr, other: Cidr): boolean => overlaps(spanOf(one), spanOf(other));

/** A subnet is within itself. */
export const isWithin = (inner: Cidr, outer: Cidr): boolean =>
  inner.prefix >= outer.prefix && cidrsOverlap(inner, outer);

export const isSameSubnet = (one: Cidr, other: Cidr): boolean => one.prefix === other.prefix && isWithin(one, other);

/** Private space, starting where LANs, Docker and the distributions' defaults seldom are. */
const POOLS = ["10.192.0.0/10", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fd00:10::/32", "fd00::/8"];

function firstFree(pool: Cidr, prefix: number, taken: readonly Span[]): Cidr | undefined {
  const { family, first, last } = spanOf(pool);
  const size = 1n << BigInt(bitsOf(family) - prefix);
  for (let value = first; value + size - 1n <= last;) {
    const block = { family, first: value, last: value + size - 1n };
    const obstacle = taken.find((span) => overlaps(span, block));
    if (!obstacle) return { address: { family, value }, prefix };
    value = (obstacle.last / size + 1n) * size;
  }
  return undefined;
}

/** A private subnet that overlaps nothing in `taken`: as large as `like`, or else the largest that there is. */
export function findFreeSubnet(like: Cidr, taken: readonly Span[]): Cidr | undefined {
  const { family } = like.address;
  const pools = POOLS.flatMap((pool) => parseCidr(pool) ?? []).filter(({ address }) => address.family === family);
  for (let prefix = like.prefix; prefix <= Math.max(like.prefix, family === 4 ? 22 : 60); prefix++) {
    for (const pool of pools) {
      const free = firstFree(pool, prefix, taken);
      if (free) return free;
    }
  }
  return undefined;
}
