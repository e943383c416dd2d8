// What the trial's netns has once the plugins have answered.
import * as z from "zod/mini";
import { formatAddress, parseAddress, parseAddressOrCidr, type Address } from "../../core/address.ts";
import { ToolFailure } from "../../core/errors.ts";
import { monotonicSeconds, sleep } from "../../host/clock.ts";
import { askLink, readNodeNetwork } from "../../platform/node-network.ts";
import { judgeTraffic } from "../checks/pod-traffic.ts";
import type { Facts } from "../facts/facts.ts";
import { fail, some, warn, type Finding } from "../finding.ts";
import { AFTER_THE_OTHERS, type Chain } from "./chain.ts";

export const INTERFACE = "eth0";
/** A new bridge's IPv6 gateway answers only after duplicate address detection. */
const GATEWAY_SECONDS = 5;

const oldAddress = z.nullish(z.object({ ip: z.string(), gateway: z.nullish(z.string()) }));
const resultSchema = z.object({
  ips: z.nullish(z.array(z.object({ address: z.string(), gateway: z.nullish(z.string()) }))),
  ip4: oldAddress,
  ip6: oldAddress,
});

export interface Observed {
  readonly addresses: readonly string[];
  readonly faults: readonly Finding[];
  /** Such as "its gateway 10.1.0.1 answered". */
  readonly remarks: readonly string[];
}

/** Undefined when it cannot be asked, as with an old iproute2. */
async function gatewayAnswers(address: Address, netnsPath: string, stop: AbortSignal): Promise<boolean | undefined> {
  try {
    const end = monotonicSeconds() + GATEWAY_SECONDS;
    while (!(await askLink(address, INTERFACE, netnsPath))) {
      if (monotonicSeconds() > end || stop.aborted) return false;
      await sleep(0.05);
    }
    return true;
  } catch (error) {
    if (error instanceof ToolFailure) return undefined;
    throw error;
  }
}

export async function observe(facts: Facts, chain: Chain, result: unknown, stop: AbortSignal): Promise<Observed> {
  const [{ file, conflist }, netnsPath] = [chain.winner, chain.env.CNI_NETNS];
  const { ips, ip4, ip6 } = resultSchema.safeParse(result).data ?? {};
  const old = [ip4, ip6].flatMap((each) => (each ? { address: each.ip, gateway: each.gateway } : []));
  const given = [...(ips ?? []), ...old];
  const { interfaces, routes } = await readNodeNetwork(netnsPath);
  const carried = interfaces.find(({ name, isUp }) => name === INTERFACE && isUp)?.addresses ?? [];
  const addresses = given.flatMap(({ address }) => parseAddressOrCidr(address) ?? []).map(formatAddress);
  const missing = addresses.filter((text) => !carried.some(({ address }) => formatAddress(address) === text));
  if (addresses.length === 0 || missing.length > 0) {
    const fault =
      missing.length > 0
        ? `report ${some(missing)}, which is not on the pod's interface`
        : "succeed, but give a pod no address";
    const fix = `${AFTER_THE_OTHERS} Otherwise, look at the plugins of ${file}.`;
    return { addresses, faults: [fail(`the plugins of ${file} ${fault}`, fix)], remarks: [] };
  }

  const network = facts.podNetworks().values.find(({ name }) => name === conflist.name);
  const named = new Map(addresses.map((address) => [address, `a new pod's ${address}`]));
  const faults = network ? await judgeTraffic(network, named) : [];
  const remarks: string[] = [];
  const routers = routes.flatMap(({ gateway, device }) =>
    gateway && device === INTERFACE ? formatAddress(gateway) : [],
  );
  for (const text of new Set([...given.flatMap(({ gateway }) => gateway ?? []), ...routers])) {
    const [address, isUsed] = [parseAddress(text), network?.isRouted || routers.includes(text)];
    // host-local reports a gateway for every subnet, even one that has none.
    if (!address || !(isUsed || JSON.stringify(conflist).includes(`"${text}"`))) continue;
    const answers = await gatewayAnswers(address, netnsPath, stop);
    const message = `a sandbox got ${some(addresses)} with ${file}, but its gateway ${text} does not answer`;
    const fix = `${AFTER_THE_OTHERS} Otherwise, correct the "gateway", or the link to it. A bridge has the gateway only with "isGateway": true.`;
    if (answers === false) faults.push((isUsed ? fail : warn)(message, fix));
    else remarks.push(`its gateway ${text} ${answers ? "answered" : "could not be asked"}`);
  }
  return { addresses, faults, remarks };
}
