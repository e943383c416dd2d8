// The look that every ADD takes: the last sweep's note, the boot ID, and one stat of each recorded netns.
import type { Attachment, LeaseRecord } from "../core/lease.ts";
import { ofBoot, type AddressInUse, type SweepNote } from "../core/sweep-note.ts";
import { callerKeysOf, isInventoryDue, needsCloserLook, type Moment } from "../rules/due.ts";
import { lacksInventory } from "../store/anchor.ts";
import { readSweepNote } from "../store/notes.ts";
import type { Session } from "../store/session.ts";
import { deletedAddresses, type Store } from "../store/store.ts";

/** A node has 110 pods at most by default. Beyond this many leases an ADD looks at a random stretch, and a sweep at all. */
const MOST_LEASES_PER_LOOK = 128;

/** What the sweeps so far have left an ADD to go by. */
export interface Knowledge {
  /** Of this boot. */
  readonly note: SweepNote | undefined;
  readonly inUse: readonly AddressInUse[];
  readonly lacksInventory: boolean;
  /** The caller has another host netns than the node, so silence on its link says nothing of the node's pods. */
  readonly isOffLink: boolean;
}

export function readKnowledge({ host }: Session, store: Store): Knowledge {
  const anyNote = readSweepNote(store);
  const { boot, hostNetns } = host.identity();
  const note = ofBoot(anyNote, boot);
  return {
    note,
    inUse: note?.inUse ?? [],
    lacksInventory: lacksInventory(store.paths, anyNote),
    isOffLink: note !== undefined && note.node.hostNetns !== hostNetns,
  };
}

function randomStretch(addresses: readonly string[]): string[] {
  const offset = Math.floor(Math.random() * addresses.length);
  return addresses.slice(offset).concat(addresses.slice(0, offset)).slice(0, MOST_LEASES_PER_LOOK);
}

function isAnySuspect({ host }: Session, store: Store, addresses: readonly string[], now: Moment): boolean {
  const isSuspect = (address: string): boolean => {
    const record = store.journal.peek(address) as LeaseRecord;
    const { sandbox, node } = record;
    const hasSandbox = node.boot === now.self.boot && sandbox !== undefined && host.isPresent(sandbox).seen === "yes";
    return needsCloserLook({ record, hasFile: store.leased.has(address), hasSandbox }, now);
  };
  try {
    return addresses.some((address) => store.journal.has(address) && isSuspect(address));
  } catch {
    // Validating the records would double the cost of an ADD. A malformed one ends up here, and the sweep reads it properly.
    return true;
  }
}

export function isSweepDue(session: Session, store: Store, knowledge: Knowledge, attachment: Attachment): boolean {
  const { host, network } = session;
  const { note } = knowledge;
  const now = { self: host.identity(), uptime: host.uptime() };
  if (knowledge.lacksInventory || isInventoryDue(note, now, attachment)) return true;
  if (isAnySuspect(session, store, deletedAddresses(store), now)) return true;
  if (network.reclaim === "off") return false;
  return (
    !note ||
    note.isUnfinished === true ||
    callerKeysOf(attachment, now.self, note.node).some((key) => !note.askers.includes(key)) ||
    !new Set(store.unrecorded).isSubsetOf(new Set(note.unrecordable)) ||
    isAnySuspect(session, store, randomStretch([...store.leased]), now)
  );
}
