// The past use of addresses comes from the event log, so whatever frees a lease need not know of it.
// The file `past-use` sums the log up to some line. It spares an ADD the rest, and outlasts the log's trimming.
import fs from "node:fs";
import * as z from "zod/mini";
import type { Network } from "../core/config.ts";
import { PastUse } from "../core/past-use.ts";
import { parseJson } from "../core/text.ts";
import { bestEffort, readBounded } from "../host/files.ts";
import { replaceFile } from "./disk.ts";
import { DAMAGED_LOG_BYTES, parseEvents, type Event } from "./events.ts";
import type { Store } from "./store.ts";
import type { LockedStore } from "./transaction.ts";

/** About 20 pods. */
const MOST_UNSUMMED_BYTES = 8 * 1024;

const summarySchema = z.object({
  /** The last line that is summed up, and where in the log it starts. */
  lastLine: z.string(),
  offset: z.int().check(z.gte(0)),
  used: z.string(),
  pods: z.string(),
  remembered: z.string(),
});

type Summary = z.output<typeof summarySchema>;

function readFrom(file: string, offset: number): Buffer {
  const descriptor = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  try {
    const { size } = fs.fstatSync(descriptor);
    const bytes = Buffer.allocUnsafe(size > DAMAGED_LOG_BYTES ? 0 : Math.max(0, size - offset));
    return bytes.subarray(0, fs.readSync(descriptor, bytes, 0, bytes.length, offset));
  } finally {
    fs.closeSync(descriptor);
  }
}

/** A log that has been trimmed or replaced is read whole. An event that is applied twice does no harm. */
function readUnsummed(log: string, summary: Summary | undefined): { offset: number; bytes: Buffer } {
  if (summary) {
    const [bytes, length] = [readFrom(log, summary.offset), Buffer.byteLength(summary.lastLine)];
    const isSameLog = bytes.toString("utf8", 0, length) === summary.lastLine;
    if (isSameLog) return { offset: summary.offset + length, bytes: bytes.subarray(length) };
  }
  return { offset: 0, bytes: readFrom(log, 0) };
}

/** host-local's DEL is logged only when a sweep notices it, so it goes back to its time. The rest trust no clock. */
function inTrueOrder(events: readonly Event[]): Event[] {
  const ordered: Event[] = [];
  const unlinked = new Map<string | undefined, number>();
  for (const event of events) {
    const time = unlinked.get(event.address);
    unlinked.delete(event.address);
    if (event.event === "unlink") {
      unlinked.set(event.address, event.time);
    } else if (time === undefined) {
      ordered.push(event);
    } else {
      const before = ordered.findLastIndex((other) => other.time <= time || other.event === "allocate");
      ordered.splice(before + 1, 0, { ...event, time });
    }
  }
  return ordered;
}

function replay(past: PastUse, events: readonly Event[]): void {
  for (const { event, address, containerId = "", ifname, pod } of inTrueOrder(events)) {
    if (address !== undefined) past.record({ address, containerId, ifname, pod, isGiven: event === "allocate" });
  }
}

/** Undefined without the keys. What cannot be read is forgotten. Under the lock it also renews the file when due. */
export function recallPastUse(store: Store | LockedStore, { reuse, sticky }: Network): PastUse | undefined {
  if (reuse === "in-turn" && !sticky) return undefined;
  const file = `${store.paths.home}/past-use`;
  const summary = bestEffort(() => summarySchema.parse(parseJson(readBounded(file).text)));
  const past = new PastUse(summary);
  const unsummed = bestEffort(() => readUnsummed(store.paths.events, summary));
  const { offset, bytes } = unsummed ?? { offset: 0, bytes: Buffer.alloc(0) };

  // The summary ends on an allocation, because what was freed since may still change its order.
  const lastAllocation = bytes.lastIndexOf('"event":"allocate"');
  const end = lastAllocation < 0 ? 0 : bytes.indexOf("\n", lastAllocation) + 1;
  replay(past, parseEvents(bytes.toString("utf8", 0, end)));
  if ("lock" in store && end > MOST_UNSUMMED_BYTES) {
    const start = bytes.lastIndexOf("\n", lastAllocation) + 1;
    const renewed: Summary = {
      lastLine: bytes.toString("utf8", start, end),
      offset: offset + start,
      ...past.summarise(),
    };
    bestEffort(() => replaceFile(store.lock, file, JSON.stringify(renewed), { isDurable: false }));
  }
  replay(past, [...parseEvents(bytes.toString("utf8", end)), ...("events" in store ? store.events : [])]);
  return past;
}
