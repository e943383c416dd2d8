// The store as it was before any evidence was gathered.
import type { Lease, NodeIdentity } from "../core/lease.ts";
import { isKnownDirectory } from "../store/anchor.ts";
import { ofBoot, readCniPathNote, readSweepNote, type SweepNote } from "../store/notes.ts";
import type { Attachment, Session } from "../store/session.ts";
import { readSetups, type Setups } from "../store/setups.ts";
import { readAllLeases, type Store } from "../store/store.ts";

export interface Snapshot {
  readonly leases: readonly Lease[];
  /** Of this boot. */
  readonly note: SweepNote | undefined;
  readonly setups: Setups;
  /** Where the network's plugins were at its latest ADD. */
  readonly cniPath: string | undefined;
  /** The store is new, or the lease directory is not the one that it knew. */
  readonly isDirectoryUnknown: boolean;
  readonly isInventory: boolean;
}

/** Until the inventory is done, no address is known to be free. */
export const needsInventory = (store: Store, note: SweepNote | undefined): boolean =>
  !note || !isKnownDirectory(store.paths);

export const viewOf = ({ init, hostNetns }: NodeIdentity, attachment: Attachment | undefined): string =>
  [init, hostNetns, attachment?.environment.PATH ?? ""].join(" ");

export function isInventoryDue(
  { host }: Session,
  note: SweepNote | undefined,
  attachment: Attachment | undefined,
): boolean {
  if (note?.inventoryDue === undefined) return false;
  return host.uptime() >= note.inventoryDue || note.inventoryView !== viewOf(host.identity(), attachment);
}

export function takeSnapshot(session: Session, store: Store, attachment?: Attachment): Snapshot {
  const anyNote = readSweepNote(store);
  const note = ofBoot(anyNote, session.host.identity().boot);
  const isDirectoryUnknown = needsInventory(store, anyNote);
  return {
    leases: readAllLeases(store),
    note,
    setups: readSetups(store),
    cniPath: readCniPathNote(store),
    isDirectoryUnknown,
    isInventory: isDirectoryUnknown || isInventoryDue(session, note, attachment),
  };
}
