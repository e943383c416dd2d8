// What the trial's netns has once the plugins have answered.
import * as z from "zod/mini";
import { formatAddress, isSameAddress, parseAddress, parseAddressOrCidr, type Address } from "../../core/address.ts";
import { monotonicSeconds, sleep } from "../../host/clock.ts";
import { askLink, readNodeNetwork } from "../../platform/node-network.ts";
import { judgeTraffic } from "../checks/pod-traffic.ts";
import type { Facts } from "../facts/facts.ts";
import type { Winner } from "../facts/winners.ts";
import type { Finding } from "../finding.ts";

export const INTERFACE = "eth0";
/** A new bridge's IPv6 gateway answers only after duplicate address detection. */
const GATEWAY_SECONDS = 5;

const oldAddress = z.nullish(z.object({ ip: z.string(), gateway: z.nullish(z.string()) }));
const resultSchema = z.object({
  ips: z.nullish(z.array(z.object({ address: z.string(), gateway: z.nullish(z.string()) }))),
  ip4: oldAddress,
  ip6: oldAddress,
});

interface Gateway {
  readonly address: string;
  /** The pod has a route through it, or the node is meant to have it. */
  readonly isUsed: boolean;
  readonly answer: "yes" | "no" | "not asked";
}

export interface Observed {
  readonly addresses: readonly string[];
  /** Those of them that the interface does not have. */
  readonly missing: readonly string[];
  readonly gateways: readonly Gateway[];
  /** What is wrong with the node's routes to it. */
  readonly traffic: readonly Finding[];
}

async function askGateway(address: Address, netnsPath: string, stop: AbortSignal): Promise<Gateway["answer"]> {
  try {
    const end = monotonicSeconds() + GATEWAY_SECONDS;
    while (!(await askLink(address, INTERFACE, netnsPath))) {
      if (monotonicSeconds() > end || stop.aborted) return "no";
      await sleep(0.05);
    }
    return "yes";
  } catch {
    // An old iproute2 cannot ask.
    return "not asked";
  }
}

export async function observe(
  facts: Facts,
  winner: Winner,
  result: unknown,
  netnsPath: string,
  stop: AbortSignal,
): Promise<Observed> {
  const { ips, ip4, ip6 } = resultSchema.safeParse(result).data ?? {};
  const given = [
    ...(ips ?? []),
    ...[ip4, ip6].flatMap((old) => (old ? { address: old.ip, gateway: old.gateway } : [])),
  ];
  const { interfaces, routes } = await readNodeNetwork(netnsPath);
  const carried = interfaces.find(({ name, isUp }) => name === INTERFACE && isUp)?.addresses ?? [];
  const addresses = given.flatMap(({ address }) => parseAddressOrCidr(address) ?? []);
  const missing = addresses.filter((address) => !carried.some((cidr) => isSameAddress(cidr.address, address)));

  const network = facts.podNetworks().values.find(({ name }) => name === winner.conflist.name);
  const routers = routes.flatMap(({ gateway, device }) =>
    gateway && device === INTERFACE ? formatAddress(gateway) : [],
  );
  const gateways: Gateway[] = [];
  for (const text of missing.length > 0
    ? []
    : new Set([...given.flatMap(({ gateway }) => gateway ?? []), ...routers])) {
    const address = parseAddress(text);
    const isUsed = network?.isRouted || routers.includes(text);
    // host-local reports a gateway for every subnet, even one that has none.
    if (!address || !(isUsed || JSON.stringify(winner.conflist).includes(`"${text}"`))) continue;
    gateways.push({ address: text, isUsed, answer: await askGateway(address, netnsPath, stop) });
  }
  const named = new Map(addresses.map((address) => [address, `a new pod's ${formatAddress(address)}`]));
  const traffic = network && missing.length === 0 ? await judgeTraffic(network, named) : [];
  return { addresses: addresses.map(formatAddress), missing: missing.map(formatAddress), gateways, traffic };
}
