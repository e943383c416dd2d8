// The look that every ADD takes: the boot ID, and one stat of each recorded netns.
import type { LeaseRecord, NodeIdentity } from "../core/lease.ts";
import { bestEffort } from "../host/files.ts";
import type { Host } from "../host/host.ts";
import type { SweepNote } from "../store/notes.ts";
import type { Attachment, Session } from "../store/session.ts";
import { recordedAddresses, type Store } from "../store/store.ts";
import { isInventoryDue } from "./snapshot.ts";

/** A node has 110 pods at most by default. Beyond this many leases an ADD looks at a random stretch, and a shortage at all. */
const MOST_LEASES_PER_LOOK = 128;

export const runtimeKeyOf = ({ isCri, asker }: Attachment): string | undefined =>
  isCri && asker ? `${asker.pid}.${asker.start}` : undefined;

/** A runtime, and a host netns other than the node's, each get a thorough sweep at their first ADD. */
export function callerKeysOf(attachment: Attachment, current: NodeIdentity, node: NodeIdentity): string[] {
  return [
    runtimeKeyOf(attachment) ?? [],
    current.hostNetns === node.hostNetns ? [] : `netns ${current.hostNetns}`,
  ].flat();
}

/** More records than recorded lease files. */
export const hasDeletedLease = (store: Store): boolean =>
  recordedAddresses(store).length > store.leased.size - store.unrecorded.length;

function passes(host: Host, { sandbox, node, origin, doubt }: LeaseRecord, boot: string, now: number): boolean {
  if (sandbox?.kind === "vm") return true;
  if (origin === "seen" && !doubt) return node.boot === boot;
  const hasSandbox = node.boot === boot && sandbox !== undefined && host.isPresent(sandbox).seen === "yes";
  if (doubt?.boot !== boot) return hasSandbox;
  return now < doubt.until && (hasSandbox || !doubt.hadSandbox);
}

function allPass(host: Host, store: Store, now: number): boolean {
  const addresses = [...store.leased];
  const { boot } = host.identity();
  const offset = Math.floor(Math.random() * addresses.length);
  const share = addresses
    .slice(offset)
    .concat(addresses.slice(0, offset))
    .slice(0, MOST_LEASES_PER_LOOK)
    .filter((address) => store.journal.has(address));
  // The records go unvalidated here: a malformed one fails the look, and the thorough sweep reads it properly.
  return (
    bestEffort(() => share.every((address) => passes(host, store.journal.peek(address) as LeaseRecord, boot, now))) ??
    false
  );
}

export function needsThoroughSweep(session: Session, store: Store, note: SweepNote, attachment: Attachment): boolean {
  const { host, network } = session;
  const [current, now] = [host.identity(), host.uptime()];
  if (note.node.boot !== current.boot) return network.reclaim !== "off" || hasDeletedLease(store);
  if (isInventoryDue(session, note, attachment)) return true;
  if (now < (note.restUntil ?? 0)) return false;
  if (hasDeletedLease(store)) return true;
  if (network.reclaim === "off") return false;
  return (
    callerKeysOf(attachment, current, note.node).some((key) => !note.askers.includes(key)) ||
    store.unrecorded.some((address) => !note.unrecordable.includes(address)) ||
    !allPass(host, store, now)
  );
}
