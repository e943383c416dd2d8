// The addresses that are in use with no lease. `rm -rf` is the folk remedy for a full range, and it makes these.
import { formatAddress } from "../core/address.ts";
import { isInRanges, type RangeSet } from "../core/ranges.ts";
import { lacksHostEnd, type Wiring } from "../core/setup.ts";
import { netnsOf } from "../core/lease.ts";
import { isOnNetwork, mayReachNetwork } from "../rules/reach.ts";
import { untracedVethsOf } from "../rules/wire-signs.ts";
import type { SweepNote } from "../store/notes.ts";
import type { Session } from "../store/session.ts";
import { presentInode } from "./collect/adopt.ts";
import type { Collection } from "./collect/collect.ts";
import { followLinks } from "./collect/survey.ts";
import { probe } from "./probe.ts";

type InUse = SweepNote["inUse"];

/** A larger range set is probed an address at a time, by the ADD that is about to give it. */
const LARGEST_PROBED_SET = 512n;
/** The inode of an address that only the link or a route told of. */
export const NO_NETNS = 0;

export interface Inventory {
  readonly inUse: InUse;
  readonly isUnsettled: boolean;
  /** Why an address in use may have been missed. */
  readonly problem: string | undefined;
  /** Whether that may pass. */
  readonly isWorthRepeating: boolean;
}

/** A network that was rewired still has pods of the earlier kind. */
export function reachTest({ wiring, reviews, namespaces }: Collection): (inode: number) => boolean {
  const wirings = new Map<string | undefined, Wiring | undefined>();
  for (const each of [wiring, ...reviews.map((review) => review.wiring)]) wirings.set(JSON.stringify(each), each);
  return (inode) => [...wirings.values()].some((each) => mayReachNetwork(inode, namespaces, each));
}

/** Those that a netns on this network carries, or that the node routes to a veth, and that no lease answers for. */
function findUnleased(collection: Collection): InUse {
  const { survey, reviews, session } = collection;
  const isInRange = (address: string): boolean => isInRanges(session.network.rangeSets, address);
  const reaches = reachTest(collection);
  const records = new Map(reviews.filter(({ lease }) => lease.file).map(({ address, record }) => [address, record]));
  const carried = [...survey.carriers].flatMap(([address, inodes]) => {
    const record = records.get(address);
    const others = inodes.filter((inode) => inode !== survey.hostNetns && inode !== netnsOf(record?.sandbox)?.inode);
    const sandboxes = others.length > 0 && isInRange(address) ? others.filter(reaches) : [];
    // A lease whose netns is not known is taken to answer for a sole carrier.
    const isOwn = record !== undefined && !record.sandbox && sandboxes.length === 1;
    return isOwn ? [] : sandboxes.map((inode) => ({ address, inode }));
  });
  const routed = survey.links
    .filter(({ peerIndex }) => peerIndex !== undefined)
    .flatMap(({ routed: addresses, leadsTo = NO_NETNS }) => addresses.map((address) => ({ address, inode: leadsTo })))
    .filter(
      ({ address }) => !records.has(address) && !carried.some((used) => used.address === address) && isInRange(address),
    );
  return [...carried, ...routed];
}

/** A netns with a process and a link to the network, but no address on it: gVisor and Kata answer from a process. */
async function findOwnStack(collection: Collection): Promise<number | undefined> {
  const { namespaces, reviews, attachment, wiring, session } = collection;
  const explained = new Set([netnsOf(attachment?.sandbox)?.inode, ...reviews.map(presentInode)]);
  const hasAddress = (inode: number): boolean =>
    namespaces.addressesOf(inode).some((address) => isInRanges(session.network.rangeSets, address));
  const candidates = namespaces
    .inodes()
    .filter((inode) => namespaces.scan.threads.has(inode) && !explained.has(inode) && !hasAddress(inode));
  if (wiring && !lacksHostEnd(wiring)) {
    const { links } = namespaces;
    return links.find((link) => candidates.includes(link.leadsTo ?? NO_NETNS) && isOnNetwork(link, links, wiring))
      ?.leadsTo;
  }
  await followLinks(collection, candidates);
  return candidates.find(reachTest(collection));
}

/** Why some sandbox of this network may have an address that was not seen. */
export async function findDoubt(collection: Collection): Promise<string | undefined> {
  const { survey, wiring, session } = collection;
  const [untraced] = session.network.rangeSets
    .flat()
    .flatMap(({ family, first }) =>
      untracedVethsOf(survey, { address: formatAddress({ family, value: first }), cache: undefined, wiring }),
    );
  if (untraced) return `veth ${untraced.name} leads to a netns that cannot be found`;
  const ownStack = await findOwnStack(collection);
  return ownStack === undefined
    ? undefined
    : `netns net:[${ownStack}] has a process and a link to the network, but no address`;
}

const sizeOf = (set: RangeSet): bigint => set.reduce((sum, { first, last }) => sum + last - first + 1n, 0n);

function addressesIn(set: RangeSet): string[] {
  return set.flatMap(({ family, first, last, gateway }) =>
    Array.from({ length: Number(last - first) + 1 }, (_, offset) => first + BigInt(offset))
      .filter((value) => value !== gateway.value)
      .map((value) => formatAddress({ family, value })),
  );
}

export interface Doubts {
  /** Why the caller's view of the node is partial. */
  readonly viewProblem: string | undefined;
  readonly sandboxDoubt: string | undefined;
  /** False for a command that only looks. */
  readonly mayProbeRange: boolean;
}

/** An address that was known to be in use is forgotten only by a sweep that would have seen it, or that asked. */
export async function takeInventory(session: Session, collection: Collection, doubts: Doubts): Promise<Inventory> {
  const { snapshot, survey, wiring, reviews, node } = collection;
  const { rangeSets } = session.network;
  const doubt = doubts.viewProblem ?? doubts.sandboxDoubt;
  const seen = findUnleased(collection);
  const accounted = new Set(
    [...seen, ...reviews.filter(({ lease }) => lease.file ?? lease.record)].map(({ address }) => address),
  );
  const seenAddresses = new Set(seen.map(({ address }) => address));
  const missing = (snapshot.note?.inUse ?? []).filter(({ address }) => !seenAddresses.has(address));
  const isBlind = collection.blindSpotOf(node) !== undefined;
  const beyondUs = missing.filter(({ address }) => isBlind || !isInRanges(rangeSets, address));
  // A socket alone can keep a macvlan's netns answering, and nothing on the node shows it.
  const mayBeUnseen = doubt !== undefined || lacksHostEnd(wiring);
  const open = missing.filter((used) => !beyondUs.includes(used) && (mayBeUnseen || used.inode === NO_NETNS));

  const isOpen = snapshot.isInventory || snapshot.note?.isUnsettled === true;
  const isSearch = isOpen && doubt !== undefined && doubts.mayProbeRange;
  const asksRange = isSearch || (snapshot.isInventory && mayBeUnseen && doubts.mayProbeRange);
  const small = rangeSets.filter((set) => sizeOf(set) <= LARGEST_PROBED_SET);
  // One address of a large set shows whether its ADDs will be able to ask.
  const sampleOf = (set: RangeSet): string[] =>
    addressesIn(small.includes(set) ? set : set.slice(0, 1).map((range) => ({ ...range, first: range.last })));
  const vacant = asksRange ? rangeSets.flatMap(sampleOf).filter((address) => !accounted.has(address)) : [];
  const result = await probe(session, wiring, survey.links, [
    ...new Set([...open.map(({ address }) => address), ...vacant]),
  ]);
  const hasFailed = !result.answered && !result.isImpossible;
  // A pod's own stack can miss one question. While it may be there, only an ADD in need takes silence for an answer.
  const staysOnSilence = result.answered
    ? doubt !== undefined && collection.shortageOf === undefined
    : doubt !== undefined || hasFailed;
  const staying = open.filter(({ address }) => staysOnSilence || result.answered?.has(address));
  const found = [...(result.answered ?? [])].filter((address) => !open.some((used) => used.address === address));

  return {
    inUse: [...seen, ...beyondUs, ...staying, ...found.map((address) => ({ address, inode: NO_NETNS }))],
    isUnsettled: isSearch && (result.answered ? small.length < rangeSets.length : hasFailed),
    problem: isSearch && !result.answered ? `${doubt}, and the link cannot be asked: ${result.problem}` : undefined,
    isWorthRepeating: doubts.viewProblem !== undefined || hasFailed,
  };
}
