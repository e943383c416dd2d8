// Opening the store for a change: under its lock, with the bookkeeping that follows.
import fs from "node:fs";
import path from "node:path";
import type { Location } from "../core/config.ts";
import { bestEffort, makeFolders, unlessAbsent } from "../host/files.ts";
import { appendEvents, type Event } from "./events.ts";
import { checkFormat } from "./journal.ts";
import { leasePath, linkPath } from "./lease-files.ts";
import { protectHostLocalLock } from "./lock/host-local-lock.ts";
import { acquireLock, type Lock } from "./lock/lock.ts";
import type { StorePaths } from "./paths.ts";
import type { Session } from "./session.ts";
import { readRecord, readStore, recordedAddresses, type Store } from "./store.ts";

export interface LockedStore extends Store {
  readonly lock: Lock;
  /** Written when the lock is released. */
  readonly events: Event[];
}

const STAMP = "@stamp";

export function prepareStore(paths: StorePaths): void {
  // A newer format may lay its locks out differently, so not even a lock is made in it.
  checkFormat(paths.records);
  if (fs.existsSync(paths.links)) return;
  makeFolders(path.dirname(paths.leases), 0o755);
  makeFolders(paths.links, 0o700);
}

function directoryStamp(paths: StorePaths): { changed: number } {
  return { changed: unlessAbsent(() => fs.statSync(paths.leases))?.ctimeMs ?? 0 };
}

export function dropRecord(store: LockedStore, address: string): void {
  const token = readRecord(store, address)?.token;
  if (token !== undefined) bestEffort(() => fs.unlinkSync(linkPath(store.paths, address, token)));
  store.journal.delete(address);
}

/** host-local can free one of our leases and make another at its address. That one has no hard link of ours. */
function dropRecordsOfLookalikes(store: LockedStore): void {
  if (JSON.stringify(store.journal.get(STAMP)) === JSON.stringify(directoryStamp(store.paths))) return;
  for (const address of recordedAddresses(store).filter((recorded) => store.leased.has(recorded))) {
    if (unlessAbsent(() => fs.lstatSync(leasePath(store.paths, address)))?.nlink !== 1) continue;
    dropRecord(store, address);
    store.unrecorded.push(address);
  }
}

/** None of this can undo the change: the lease files are the truth, and a stale record is found out. */
function finishBookkeeping(store: LockedStore): void {
  const { journal, lock, paths, events } = store;
  bestEffort(() => {
    journal.set(STAMP, directoryStamp(paths));
    journal.flush(lock);
    journal.compactIfWasteful(lock);
  });
  bestEffort(() => protectHostLocalLock(paths));
  if (events.length > 0) bestEffort(() => appendEvents(paths, events, lock));
}

/** `isUrgent` is for a sweep, which a whole crowd may be waiting for. */
export async function withStore<Result>(
  { paths, network }: Pick<Session<Location>, "paths" | "network">,
  change: (store: LockedStore) => Result,
  { isUrgent = false } = {},
): Promise<Result> {
  prepareStore(paths);
  const lock = await acquireLock(paths.storeLock, network.lockTimeout, isUrgent);
  try {
    const store = { ...readStore(paths), lock, events: [] };
    dropRecordsOfLookalikes(store);
    try {
      return change(store);
    } finally {
      finishBookkeeping(store);
    }
  } finally {
    lock.release();
  }
}
