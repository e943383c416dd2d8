// The last look at an address before a pod gets it.
import { formatAddress, formatCidr } from "../core/address.ts";
import { messageOf } from "../core/errors.ts";
import { netnsOf } from "../core/lease.ts";
import type { Assignment } from "../core/plan.ts";
import { bestEffort } from "../host/files.ts";
import { probe } from "../host/net/probe.ts";
import type { CachedSandbox, ProbeResult } from "../rules/observations.ts";
import type { Session } from "../store/session.ts";
import type { Grant } from "./claim.ts";
import { isOnOurLink, othersLeasing } from "./other-networks.ts";
import type { Request } from "./request.ts";

/** Where one address is taken its neighbours often are, and asking for many takes no longer than for one. */
const LOOK_AHEAD = 64n;
/** A stale neighbour entry only delays the pod's first packets, so a hung `ip` must not delay its start. */
const FORGET_SECONDS = 0.4;

function following({ address: { family, value }, range }: Assignment): string[] {
  const count = Number(range.last - value < LOOK_AHEAD ? range.last - value : LOOK_AHEAD);
  return Array.from({ length: count }, (_, offset) => formatAddress({ family, value: value + BigInt(offset + 1) }));
}

async function askLink(
  session: Session,
  assignments: readonly Assignment[],
  addresses: readonly string[],
): Promise<ProbeResult> {
  const { wiring } = session.network;
  const subnets = assignments.map(({ range }) => formatCidr(range.subnet));
  const links = !wiring || wiring.kind === "ptp" ? await session.host.nodeLinks(subnets).catch(messageOf) : [];
  return typeof links === "string" ? { outcome: "failed", problem: links } : probe(session, wiring, links, addresses);
}

/** A sandbox in libcni's cache may own an address and not answer for it, as when its interface is down. */
function mayHaveCachedOwner({ host, network }: Session, addresses: readonly string[]): boolean {
  const exists = ({ netnsPath }: CachedSandbox): boolean =>
    netnsPath !== undefined && netnsOf(host.identifySandbox(netnsPath)) !== undefined;
  return bestEffort(() => host.cachedOwnersOf(network, addresses)?.some(exists)) ?? true;
}

/** Why the ADD has to give these addresses back. It waits for the link's answer however long that takes. */
export async function objectionTo(session: Session, request: Request, grant: Grant): Promise<string | undefined> {
  const { assignments, lacksInventory, isUnsettled } = grant;
  const { answering } = request;
  const mode = session.network.probe;
  const addresses = assignments.map(({ address }) => formatAddress(address));
  const elsewhere = addresses.flatMap((address) => othersLeasing(session, address).map((name) => ({ name, address })));
  const isInDoubt = lacksInventory || isUnsettled || request.givenBack.length > 0 || elsewhere.length > 0;
  if (mode === "never" || (mode === "doubt" && !isInDoubt)) return undefined;

  const ahead = answering.size > 0 ? assignments.flatMap(following) : [];
  const { answered, problem } = await askLink(session, assignments, [...addresses, ...ahead]);
  const starting = elsewhere
    .filter(({ name, address }) => isOnOurLink(session, name, address))
    .map(({ address }) => address);
  for (const address of [...(answered ?? []), ...starting]) answering.add(address);
  if (addresses.some((address) => answering.has(address))) {
    return "an address of this ADD is already in use on the link";
  }
  if (lacksInventory && !request.needsInventory) {
    if (!answered) return "the link cannot be asked, so this ADD waits for the inventory";
    if (mayHaveCachedOwner(session, addresses)) {
      return "libcni's cache may show another owner, so this ADD waits for the inventory";
    }
  }
  if (answered) return undefined;
  session.log(`giving ${addresses[0] ?? ""} without asking the link whether it is in use: ${problem}`);
  return undefined;
}

/** Or the node would send to the last owner's MAC for up to a minute. `mayBeStale` are IPv6 addresses that may have an entry. */
export async function forgetStaleNeighbours(
  { host, log }: Session,
  addresses: readonly string[],
  mayBeStale: readonly string[],
): Promise<void> {
  const stale = addresses.filter((address) =>
    address.includes(":") ? mayBeStale.includes(address) : host.hasNeighbour(address),
  );
  if (stale.length === 0) return;
  await host.forgetNeighbours(stale, FORGET_SECONDS).catch((error: unknown) => {
    log(
      `the node may not reach ${stale.join(", ")} for a while, as its old neighbour entry stays: ${messageOf(error)}`,
    );
  });
}
