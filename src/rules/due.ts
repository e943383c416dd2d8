// When a routine sweep is due.
import type { Attachment, LeaseRecord, NodeIdentity } from "../core/lease.ts";
import type { SweepNote } from "../core/sweep-note.ts";
import type { Judgement } from "./plan.ts";

/** How long a lease in doubt is left alone, so that it does not make every ADD sweep. */
export const SECOND_LOOK_SECONDS = 60;

/** Who looks, and when by the uptime clock. */
export interface Moment {
  readonly self: NodeIdentity;
  readonly uptime: number;
}

export const runtimeKeyOf = ({ isCri, asker }: Attachment): string | undefined =>
  isCri && asker ? `${asker.pid}.${asker.start}` : undefined;

/** A runtime, and a host netns other than the node's, each get a sweep at their first ADD. */
export function callerKeysOf(attachment: Attachment, self: NodeIdentity, node: NodeIdentity): string[] {
  return [runtimeKeyOf(attachment) ?? [], self.hostNetns === node.hostNetns ? [] : `netns ${self.hostNetns}`].flat();
}

/** Two callers with the same key can see the same. */
export const visibilityKeyOf = ({ init, hostNetns }: NodeIdentity, attachment: Attachment | undefined): string =>
  [init, hostNetns, attachment?.environment.PATH ?? ""].join(" ");

export function isInventoryDue(note: SweepNote | undefined, now: Moment, attachment: Attachment | undefined): boolean {
  if (note?.inventoryDue === undefined) return false;
  return now.uptime >= note.inventoryDue || note.inventoryView !== visibilityKeyOf(now.self, attachment);
}

/** What a sweep writes into the record of a lease that it keeps. Undefined when the quick look alone can watch it. */
export function doubtAbout({ lease, record, verdict, evidence, action }: Judgement, now: Moment): LeaseRecord["doubt"] {
  const { isPresent, start } = evidence;
  const hadSandbox = isPresent.seen === "yes";
  const staysDeleted = !lease.file && action.kind === "keep";
  const isStarting = "isStarting" in verdict || (verdict.state === "ghost" && verdict.when === "request");
  const isSettled =
    verdict.state === "unwatched" ||
    (record.origin === "seen" && isPresent.seen === "no") ||
    (verdict.state === "alive" && hadSandbox && !isStarting);
  if (isSettled && !staysDeleted) return undefined;
  const until = now.uptime + (isStarting ? start.gracePeriod - start.age : SECOND_LOOK_SECONDS);
  return { boot: now.self.boot, until, hadSandbox, wasDeleted: staysDeleted || undefined };
}

/** What an ADD sees of one recorded lease at a glance. */
export interface Glance {
  readonly record: LeaseRecord;
  readonly hasFile: boolean;
  readonly hasSandbox: boolean;
}

export function needsCloserLook({ record, hasFile, hasSandbox }: Glance, { self, uptime }: Moment): boolean {
  const doubt = record.doubt?.boot === self.boot ? record.doubt : undefined;
  if (!hasFile) return !doubt?.wasDeleted || uptime >= doubt.until || (doubt.hadSandbox && !hasSandbox);
  if (record.sandbox?.kind === "vm") return false;
  if (doubt) return uptime >= doubt.until || (doubt.hadSandbox && !hasSandbox);
  return record.origin === "seen" ? record.node.boot !== self.boot : !hasSandbox;
}
