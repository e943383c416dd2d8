// What the records file knows about the network as a whole, under keys that start with "@".
import * as z from "zod/mini";
import { formatAddress, formatCidr, formatSpan } from "../core/address.ts";
import { readConfig, type Location, type Network } from "../core/config.ts";
import { parseGoJson } from "../core/go-json.ts";
import { sweepNoteSchema, type SweepNote } from "../core/sweep-note.ts";
import { bestEffort } from "../host/files.ts";
import type { Store } from "./store.ts";

/** A sweep that found a range set full, for the ADDs that were waiting when it began. */
const shortageNoteSchema = z.object({ boot: z.string(), began: z.number(), question: z.string(), answer: z.string() });

const networkNoteSchema = z.object({ ipam: z.looseObject({}), cniPath: z.string() });

export type ShortageNote = z.output<typeof shortageNoteSchema>;

export const readSweepNote = ({ journal }: Store): SweepNote | undefined =>
  sweepNoteSchema.safeParse(journal.get("@sweep")).data;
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

/** The network's keys, as a config has them. */
export function ipamKeysOf(network: Network): object {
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
  return { ranges, exclude, onRequest, reuse, sticky, reclaim, gracePeriod, runtimeEndpoint, lockTimeout, probe };
}

/** The config of the latest ADD, so that the commands need none. */
export function writeNetworkNote({ journal }: Store, network: Network, cniPath: string): void {
  journal.set("@network", { ipam: ipamKeysOf(network), cniPath });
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
