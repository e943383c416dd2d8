// Running pods whose veth leads nowhere on the node.
import { formatAddress } from "../../core/address.ts";
import { netnsOf } from "../../core/lease.ts";
import { bestEffort, listFolder, underRoot } from "../../host/files.ts";
import { readInterfaces, type Interface } from "../../host/net/interfaces.ts";
import type { NodeNetwork } from "../../platform/node-network.ts";
import type { Judgement } from "../../rules/plan.ts";
import { isReclaimable } from "../../rules/verdict.ts";
import type { Inspection } from "./inspection.ts";

const NETNS_FOLDER = "/run/netns";

export interface LooseVeth {
  readonly veth: Interface;
  readonly judgement: Judgement;
}

function looseVethsOf({ interfaces, routes }: NodeNetwork): Interface[] {
  const routed = new Set(
    routes.filter(({ destination }) => destination.address.family === 4).map(({ device }) => device),
  );
  const leadsOn = ({ name, master, addresses }: Interface): boolean =>
    master !== undefined || routed.has(name) || addresses.some(({ isGlobal }) => isGlobal);
  return interfaces.filter(
    (link) => link.kind === "veth" && link.peerIndex !== undefined && !(link.isUp && leadsOn(link)),
  );
}

/** Enters namespaces only when the node has a loose veth, to learn whose it is. */
export async function findLooseVeths(
  network: NodeNetwork,
  { session: { host }, held }: Inspection,
): Promise<LooseVeth[]> {
  const loose = looseVethsOf(network);
  const living = held.filter(({ verdict }) => !isReclaimable(verdict));
  if (loose.length === 0 || living.length === 0) return [];
  const pathOf = ({ record }: Judgement): string | undefined => record.sandbox?.path;
  const mounted = living.every(pathOf) ? [] : listFolder(underRoot(host.root, NETNS_FOLDER));
  const paths = new Set([
    ...living.flatMap((each) => pathOf(each) ?? []),
    ...mounted.map((name) => `${NETNS_FOLDER}/${name}`),
  ]);
  const found = new Map<Interface, Judgement>();
  for (const path of paths) {
    const netnsPath = underRoot(host.root, path);
    if (!netnsOf(bestEffort(() => host.identifySandbox(path)))) continue;
    for (const link of await readInterfaces({ netnsPath })) {
      const veth = loose.find(({ index, peerIndex }) => index === link.peerIndex && peerIndex === link.index);
      const carried = link.addresses.map(({ address }) => formatAddress(address));
      const judgement = living.find((each) =>
        pathOf(each) === path ? each.lease.ifname === link.name : carried.includes(each.lease.address),
      );
      if (veth && judgement) found.set(veth, judgement);
    }
  }
  return [...found].map(([veth, judgement]) => ({ veth, judgement }));
}
