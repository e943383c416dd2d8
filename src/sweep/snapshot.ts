// The store as it was before any evidence was gathered.
import type { Lease } from "../core/lease.ts";
import { ofBoot, type SweepNote } from "../core/sweep-note.ts";
import { lacksInventory } from "../store/anchor.ts";
import { readCniPathNote, readSweepNote } from "../store/notes.ts";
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
}

/** Needs no lock. A lease that changes meanwhile does not match its fingerprint later, and is left alone. */
export function takeSnapshot(store: Store, boot: string): Snapshot {
  const note = readSweepNote(store);
  return {
    leases: readAllLeases(store),
    note: ofBoot(note, boot),
    setups: readSetups(store),
    cniPath: readCniPathNote(store),
    isDirectoryUnknown: lacksInventory(store.paths, note),
  };
}
