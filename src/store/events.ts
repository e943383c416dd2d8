// The event log: one JSON object a line. When it grows too large its older half becomes one line of totals,
// so the counters never go down.
import fs from "node:fs";
import * as z from "zod/mini";
import { podName, type Owner, type Pod } from "../core/lease.ts";
import { parseJson } from "../core/text.ts";
import { bestEffort, readBounded, unlessAbsent } from "../host/files.ts";
import { appendLines, replaceFile } from "./disk.ts";
import { checkFormat } from "./journal.ts";
import { tryLock, type Lock } from "./lock/lock.ts";
import type { StorePaths } from "./paths.ts";

const LARGEST_LOG_BYTES = 2 * 1024 * 1024;
/** No call lets the log grow this far, so a larger one is damaged. */
export const DAMAGED_LOG_BYTES = 8 * LARGEST_LOG_BYTES;

const eventSchema = z.object({
  /** Wall-clock milliseconds. */
  time: z.number(),
  /** `unlink` only dates the release or reclaim that follows it. */
  event: z.enum(["allocate", "release", "reclaim", "restore", "failure", "unlink"]),
  address: z.optional(z.string()),
  containerId: z.optional(z.string()),
  ifname: z.optional(z.string()),
  pod: z.optional(z.string()),
  /** A word to count by: a verdict's cause, or an error code. */
  cause: z.optional(z.string()),
  reason: z.optional(z.string()),
});

const totalsSchema = z.object({ totals: z.record(z.string(), z.number()) });

export type Event = z.output<typeof eventSchema>;

export interface EventLog {
  readonly events: readonly Event[];
  /** Of all events ever, by `event` or `event:cause`. */
  readonly totals: ReadonlyMap<string, number>;
}

export function leaseEvent(
  event: Event["event"],
  address: string,
  { containerId, ifname }: Owner,
  pod: Pod | undefined,
): Event {
  return { time: Date.now(), event, address, containerId, ifname, pod: podName(pod) };
}

export function parseEvents(text: string): Event[] {
  const lines = text.split("\n").filter((line) => line !== "");
  return lines.flatMap((line) => eventSchema.safeParse(parseJson(line)).data ?? []);
}

function parseEventLog(text: string): EventLog {
  const [firstLine = ""] = text.split("\n", 1);
  const totals = new Map(Object.entries(totalsSchema.safeParse(parseJson(firstLine)).data?.totals ?? {}));
  const events = parseEvents(text);
  for (const { event, cause } of events) {
    const key = cause === undefined ? event : `${event}:${cause}`;
    totals.set(key, (totals.get(key) ?? 0) + 1);
  }
  return { events, totals };
}

export function readEventLog(paths: StorePaths): EventLog {
  return parseEventLog(unlessAbsent(() => readBounded(paths.events, DAMAGED_LOG_BYTES))?.text ?? "");
}

function trim(paths: StorePaths, lock: Lock): void {
  const { text } = readBounded(paths.events, DAMAGED_LOG_BYTES);
  const cut = text.indexOf("\n", Math.max(text.length / 2, text.length - LARGEST_LOG_BYTES / 2)) + 1;
  const totals = Object.fromEntries(parseEventLog(text.slice(0, cut)).totals);
  replaceFile(lock, paths.events, `${JSON.stringify({ totals })}\n${text.slice(cut)}`, { isDurable: false });
}

export function appendEvents(paths: StorePaths, events: readonly Event[], lock: Lock | undefined): void {
  const lines = events.map((event) => `${JSON.stringify(event)}\n`).join("");
  const size = appendLines(paths.events, lines);
  if (!lock || size <= LARGEST_LOG_BYTES) return;
  if (size <= DAMAGED_LOG_BYTES) trim(paths, lock);
  else replaceFile(lock, paths.events, lines, { isDurable: false });
}

/** The failure may be that the lock cannot be had, so this does not wait for it. */
export function logFailure(paths: StorePaths, event: Event): void {
  bestEffort(() => {
    if (!checkFormat(paths.records)) return;
    const lock = tryLock(paths.storeLock);
    try {
      const size = unlessAbsent(() => fs.statSync(paths.events).size) ?? 0;
      if (lock || size < 2 * LARGEST_LOG_BYTES) appendEvents(paths, [event], lock);
    } finally {
      lock?.release();
    }
  });
}
