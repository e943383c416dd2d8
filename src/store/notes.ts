// What the records file knows about the network as a whole, under keys that start with "@".
import * as z from "zod/mini";
import { formatAddress, formatCidr, formatSpan } from "../core/address.ts";
import { readConfig, type Location, type Network } from "../core/config.ts";
import { parseGoJson } from "../core/go-json.ts";
import { nodeSchema, recordSchema } from "../core/lease.ts";
import { bestEffort } from "../host/files.ts";
import type { Store } from "./store.ts";

const sweepNoteSchema = z.object({
  /** The node as its ADDs see it. Leases with no record are taken to be this node's. */
  node: nodeSchema,
  /** The runtimes (`PID.start`) and other host namespaces whose first ADD has swept. */
  askers: z.array(z.string()),
  /** Addresses in use without their lease. The inode is 0 when only the link or a route told of it. */
  inUse: z.array(z.object({ address: z.string(), inode: z.number() })),
  /** Lease files that could not be recorded. They are not news to every ADD. */
  unrecordable: z.array(z.string()),
  /** An inventory that could not see everything is repeated at this uptime. */
  inventoryDue: z.optional(z.number()),
  /** What that inventory's caller could see. One who may see more repeats it at once. */
  inventoryView: z.optional(z.string()),
  /** A sandbox is not accounted for, and the range could not be probed whole. Each ADD probes its own address. */
  isUnsettled: z.optional(z.boolean()),
  /** After a sweep that left something open, no routine one begins before this uptime. */
  restUntil: z.optional(z.number()),
  /** By link index: the uptime since which that veth has led to a netns that cannot be found. */
  untraced: z.optional(z.record(z.string(), z.number())),
  /** Sandboxes whose address is leased to another, and whose records therefore have no line of their own. */
  displaced: z.optional(z.array(recordSchema)),
});

/** A sweep that found a range set full, for the ADDs that were waiting when it began. */
const shortageNoteSchema = z.object({ boot: z.string(), began: z.number(), question: z.string(), answer: z.string() });

const networkNoteSchema = z.object({ ipam: z.looseObject({}), cniPath: z.string() });

export type SweepNote = z.output<typeof sweepNoteSchema>;
export type ShortageNote = z.output<typeof shortageNoteSchema>;

export const readSweepNote = ({ journal }: Store): SweepNote | undefined =>
  sweepNoteSchema.safeParse(journal.get("@sweep")).data;
/** All but `node` and the fact that there is a note is true only of the boot that wrote it. */
export const ofBoot = (note: SweepNote | undefined, boot: string): SweepNote | undefined =>
  note?.node.boot === boot ? note : undefined;
export const writeSweepNote = ({ journal }: Store, note: SweepNote): void => journal.set("@sweep", note);

export const readShortageNote = ({ journal }: Store): ShortageNote | undefined =>
  shortageNoteSchema.safeParse(journal.get("@shortage")).data;
export const writeShortageNote = ({ journal }: Store, note: ShortageNote): void => journal.set("@shortage", note);

/** The kernel forgets an unused neighbour after this long. */
const NEIGHBOUR_SECONDS = 60;
const MOST_FREED = 256;
const freedNoteSchema = z.array(z.tuple([z.string(), z.number()]));

const recentlyFreed = ({ journal }: Store, now: number): [string, number][] =>
  (freedNoteSchema.safeParse(journal.get("@freed")).data ?? []).filter(
    ([, at]) => Math.abs(now - at) < NEIGHBOUR_SECONDS,
  );

/** IPv6's neighbour table cannot be read without a child process, so its addresses are remembered for a while. */
export function noteFreed(store: Store, address: string, now: number): void {
  if (address.includes(":")) {
    store.journal.set("@freed", [...recentlyFreed(store, now), [address, now]].slice(-MOST_FREED));
  }
}

export const wasFreedRecently = (store: Store, address: string, now: number): boolean =>
  store.journal.has("@freed") && recentlyFreed(store, now).some(([freed]) => freed === address);

/** The config of the latest ADD, so that the commands need none. */
export function writeNetworkNote({ journal }: Store, network: Network, cniPath: string): void {
  const { reclaim, gracePeriod, runtimeEndpoint, lockTimeout, probe, reuse, sticky } = network;
  const ranges = network.rangeSets.map((set) =>
    set.map(({ family, first, last, subnet, gateway }) => ({
      subnet: formatCidr(subnet),
      rangeStart: formatAddress({ family, value: first }),
      rangeEnd: formatAddress({ family, value: last }),
      gateway: formatAddress(gateway),
    })),
  );
  const exclude = network.exclude.map(formatSpan);
  const onRequest = network.onRequest.map(formatSpan);
  const ipam = { ranges, exclude, onRequest, reuse, sticky, reclaim, gracePeriod, runtimeEndpoint, lockTimeout, probe };
  journal.set("@network", { ipam, cniPath });
}

const networkNote = ({ journal }: Store): z.output<typeof networkNoteSchema> | undefined =>
  networkNoteSchema.safeParse(journal.get("@network")).data;

export function readNetworkNote(
  store: Store,
  { name, dataDir }: Pick<Location, "name" | "dataDir">,
): Network | undefined {
  const note = networkNote(store);
  return note && bestEffort(() => readConfig(parseGoJson(JSON.stringify({ name, ipam: { ...note.ipam, dataDir } }))));
}

export const readCniPathNote = (store: Store): string | undefined => networkNote(store)?.cniPath;
