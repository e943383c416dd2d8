// The first step of a sweep: look at the node, and find out what each lease's sandbox was.
import { formatCidr, parseAddress } from "../../core/address.ts";
import type { NodeIdentity, Sandbox } from "../../core/lease.ts";
import { isInRanges } from "../../core/ranges.ts";
import type { Wiring } from "../../core/setup.ts";
import { formatSubnet } from "../../core/subnets.ts";
import { bestEffort } from "../../host/files.ts";
import type { Host } from "../../host/host.ts";
import type { Occasion } from "../../rules/action.ts";
import { blindSpotOf, seesEveryProcess } from "../../rules/blind-spot.ts";
import type { Caller } from "../../rules/evidence.ts";
import type { Survey } from "../../rules/observations.ts";
import type { Attachment, Session } from "../../store/session.ts";
import type { Snapshot } from "../snapshot.ts";
import { reviewLeases, reviewLostLeases, type LeaseUnderReview } from "./adopt.ts";
import { Namespaces } from "./namespaces.ts";
import { finishSurvey } from "./survey.ts";

/** Who sweeps, and why. */
export interface Errand {
  readonly caller: Caller;
  readonly occasion: Occasion;
  readonly attachment?: Attachment | undefined;
  /** Why the ADD in hand was refused: its range is full, or the address that it needs is taken. */
  readonly shortageOf?: "range" | "address" | undefined;
}

export interface Collection extends Errand {
  readonly session: Session;
  readonly snapshot: Snapshot;
  readonly reviews: readonly LeaseUnderReview[];
  readonly survey: Survey;
  readonly namespaces: Namespaces;
  /** The node as its ADDs see it. */
  readonly node: NodeIdentity;
  /** The network's present one. */
  readonly wiring: Wiring | undefined;
  /** What the ADD in hand finds at its own CNI_NETNS. */
  readonly ownSandbox: Sandbox | undefined;
  /** Why this caller may not see what a caller with that identity saw. */
  blindSpotOf(recorded: NodeIdentity): string | undefined;
}

/** Only when the range is full does an ADD in another host netns trust what it sees. */
function isRestartedNode(host: Host, recorded: NodeIdentity, { occasion, shortageOf }: Errand): boolean {
  if (occasion !== "shortage" || shortageOf !== "range" || recorded.hostNetns === host.identity().hostNetns) {
    return false;
  }
  return recorded.init !== host.identity().init || host.netnsOfInit() !== recorded.hostNetns;
}

/** The first ADD of a boot says what the node is, so that a later caller in a narrower view is known for one. */
function referenceNode(host: Host, known: NodeIdentity | undefined, errand: Errand): NodeIdentity {
  const current = host.identity();
  if (!known) return current;
  if (known.hostNetns !== current.hostNetns) return isRestartedNode(host, known, errand) ? current : known;
  return seesEveryProcess(current) ? current : known;
}

/** The network's own, and one around each lease that lies outside them. */
function subnetsOf({ network }: Session, { leases }: Snapshot): string[] {
  const outside = leases
    .filter(({ address }) => !isInRanges(network.rangeSets, address))
    .flatMap(({ address }) => parseAddress(address) ?? []);
  const around = outside.map((address) => formatSubnet({ address, prefix: address.family === 4 ? 8 : 16 }));
  return [...new Set([...network.rangeSets.flat().map(({ subnet }) => formatCidr(subnet)), ...around])];
}

export async function collect(session: Session, snapshot: Snapshot, errand: Errand): Promise<Collection> {
  const { host, network } = session;
  const { attachment, occasion } = errand;
  const { note, isInventory } = snapshot;
  const node = referenceNode(host, note?.node, errand);
  const leasedIds = new Set(snapshot.leases.map(({ containerId }) => containerId));
  const cache = host.readCache(network, errand.caller.kind === "add" ? leasedIds : undefined);
  const newest = cache.entries.reduce(
    (best, entry) => (best && best.modified > entry.modified ? best : entry),
    cache.entries[0],
  );
  const wiring = network.wiring ?? snapshot.setups.latest?.wiring ?? newest?.wiring;
  const namespaces = await Namespaces.find(host, subnetsOf(session, snapshot));

  const adoption = { host, snapshot, namespaces, cache, node, wiring };
  const isInRange = (address: string): boolean => isInRanges(network.rangeSets, address);
  const leased = await reviewLeases(adoption, snapshot.leases);
  const reviews = [...leased, ...(await reviewLostLeases(adoption, leased, isInRange))];
  const mayHaveUnleased = isInventory || note?.isUnsettled === true || (note?.inUse.length ?? 0) > 0;
  return {
    ...errand,
    session,
    snapshot,
    reviews,
    survey: await finishSurvey(adoption, reviews, { isInRange, occasion, mayHaveUnleased }),
    namespaces,
    node,
    wiring,
    ownSandbox: attachment && bestEffort(() => host.identifySandbox(attachment.sandbox.path)),
    blindSpotOf: (recorded) => blindSpotOf(recorded, host.identity(), isRestartedNode(host, recorded, errand)),
  };
}
