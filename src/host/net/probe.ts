// Asks the link which addresses are in use. An answer means in use. Silence never frees a lease by itself.
import { formatAddress, parseAddress, spanOf } from "../../core/address.ts";
import type { Network } from "../../core/config.ts";
import { rangeFor } from "../../core/ranges.ts";
import type { Wiring } from "../../core/setup.ts";
import type { Link, ProbeResult } from "../../rules/observations.ts";
import { gatewayLinksOf } from "../../rules/wire-signs.ts";
import type { Host } from "../host.ts";

interface Prober {
  readonly host: Host;
  readonly network: Network;
  readonly log: (message: string) => void;
}

/** Linux's proxy ARP delays each reply at random, so it takes many questions to be sure of one in time. */
const CONTROL_COUNT = 32;

/** The end of each of these addresses' subnets that no host can have. */
function unusableEnds({ rangeSets }: Network, addresses: readonly string[]): string[] {
  const ranges = new Set(
    addresses
      .flatMap((text) => parseAddress(text) ?? [])
      .flatMap((address) => rangeFor(rangeSets.flat(), address) ?? []),
  );
  const ends = [...ranges].flatMap(({ subnet }) => {
    const { family, first, last } = spanOf(subnet);
    return last - first < 3n ? [] : formatAddress({ family, value: family === 4 ? first : last });
  });
  return [...new Set(ends)];
}

/** Addresses that nobody on the link has: from the ranges for benchmarks, and each subnet's own unusable end. */
function controlAddresses(network: Network, asked: readonly string[], answered: readonly string[]): string[] {
  const parsed = answered.flatMap((text) => parseAddress(text) ?? []);
  const salt = 1 + Math.floor(Math.random() * 250);
  const outside = [...new Set(parsed.map(({ family }) => family))].flatMap((family) =>
    Array.from({ length: CONTROL_COUNT }, (_, index) =>
      family === 4 ? `198.19.${salt}.${index + 1}` : `2001:2::${salt}:${index + 1}`,
    ),
  );
  return [...unusableEnds(network, answered), ...outside].filter((address) => !asked.includes(address));
}

async function askOne(
  { host, network, log }: Prober,
  wiring: Wiring,
  addresses: readonly string[],
): Promise<ProbeResult> {
  // Two ipvlans cannot have one address, and another call may be asking too.
  const senders = wiring.kind === "macvlan" ? unusableEnds(network, addresses).filter((end) => !end.includes(":")) : [];
  const reply = await host.askLink(wiring, addresses, senders);
  if (!reply.macs) return reply;
  if (reply.macs.size === 0) return { answered: [] };
  const controls = await host.askLink(wiring, controlAddresses(network, addresses, [...reply.macs.keys()]), senders);
  const proxies = new Set(controls.macs?.values());
  for (const mac of proxies) {
    log(`${mac} answers for every address on ${wiring.device ?? "the link"}, so its answers are ignored`);
  }
  return { answered: [...reply.macs].filter(([, mac]) => !proxies.has(mac)).map(([address]) => address) };
}

/** `links` are the node's. They are needed only where the wiring is not known, or is ptp. */
export async function probe(
  prober: Prober,
  wiring: Wiring | undefined,
  links: readonly Link[],
  addresses: readonly string[],
): Promise<ProbeResult> {
  if (addresses.length === 0) return { answered: [] };
  if (prober.network.probe === "never") return { problem: 'probe is "never"', outcome: "skipped" };
  // Each pod has a link of its own there, and the node's route to it tells as much as an answer.
  const routed = new Set(links.filter(({ peerIndex }) => peerIndex !== undefined).flatMap((link) => link.routed));
  const answered = new Set(addresses.filter((address) => routed.has(address)));
  if (wiring?.kind === "ptp") return { answered: [...answered] };

  const devices = wiring
    ? []
    : new Set([addresses[0], addresses.at(-1)].flatMap((address = "") => gatewayLinksOf(links, address)));
  const wirings = wiring
    ? [wiring]
    : [...devices].filter((device) => device !== "lo").map((device): Wiring => ({ kind: "bridge", device }));
  if (wirings.length === 0 && answered.size === 0) {
    return { problem: "no link of the node holds the subnet", outcome: "skipped" };
  }
  for (const each of wirings) {
    const result = await askOne(prober, each, addresses);
    if (!result.answered) return result;
    for (const address of result.answered) answered.add(address);
  }
  return { answered: [...answered] };
}
