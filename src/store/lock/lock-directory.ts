// The `fs` option that makes proper-lockfile safe against killed and slow holders.
// docs/contributing/architecture.md has the argument.
import fs from "node:fs";
import { errnoOf } from "../../core/errors.ts";
import { bestEffort, listFolder, makeFolders, unlessAbsent } from "../../host/files.ts";
import { beat, isOwnerDead, ownMarker } from "./lock-owner.ts";

const STALE = new Date(0);
const FRESH = new Date(8.64e15);

const isOccupied = (error: unknown): boolean => errnoOf(error) === "ENOTEMPTY" || errnoOf(error) === "EEXIST";

/** Removes one owner's marker, then the directory if nobody else has got in. */
function vacate(lock: string, marker: string): void {
  try {
    unlessAbsent(() => fs.rmdirSync(`${lock}/${marker}`));
  } catch {
    // The owner left files in it.
    fs.rmSync(`${lock}/${marker}`, { recursive: true, force: true });
  }
  try {
    unlessAbsent(() => fs.rmdirSync(lock));
  } catch (error) {
    if (!isOccupied(error)) throw error;
  }
}

/**
 * One contender's view of one lock. The `…Sync` methods are the calls that proper-lockfile makes.
 * With `mayInherit`, the parent of this process may have put our marker into the lock already.
 */
export function lockDirectory(lock: string, mayInherit = false): LockDirectory {
  const marker = ownMarker();
  const stagingArea = `${lock}.staging`;
  const staging = `${stagingArea}/${marker}`;
  let isStaged = false;
  let isHeld = false;
  let heartbeat = STALE;
  let deadOwners: string[] = [];

  return {
    marker,
    fileSystem: {
      // The directory appears with its marker inside, so there is no instant at which it has no owner.
      mkdirSync() {
        isHeld = mayInherit && fs.existsSync(`${lock}/${marker}`);
        if (isHeld) {
          beat(`${lock}/${marker}`);
          return;
        }
        if (!isStaged) makeFolders(`${staging}/${marker}`, 0o700);
        isStaged = true;
        try {
          beat(`${staging}/${marker}`);
          fs.renameSync(staging, lock);
        } catch (error) {
          // If the staging directory was cleared away, the next attempt makes another.
          isStaged = errnoOf(error) !== "ENOENT";
          throw isOccupied(error) || !isStaged
            ? Object.assign(new Error("the lock is held"), { code: "EEXIST" })
            : error;
        }
        [isStaged, isHeld] = [false, true];
      },
      // The library judges by mtime, so a dead owner's lock is shown as ancient and a living owner's as new.
      statSync() {
        if (isHeld) return { mtime: heartbeat };
        const owners = listFolder(lock);
        deadOwners = owners.filter((owner) => isOwnerDead(lock, owner));
        return { mtime: deadOwners.length === owners.length ? STALE : FRESH };
      },
      utimesSync(_path, _atime, mtime) {
        // The first call only probes the precision of timestamps, just after mkdirSync's beat.
        if (heartbeat !== STALE) beat(`${lock}/${marker}`);
        heartbeat = mtime;
      },
      rmdirSync() {
        for (const owner of isHeld ? [marker] : deadOwners) vacate(lock, owner);
        isHeld = false;
      },
    },
    waitersAhead: () => listFolder(stagingArea).filter((waiter) => parseInt(waiter) < parseInt(marker)).length,
    giveUp() {
      if (!isHeld) bestEffort(() => fs.rmSync(staging, { recursive: true, force: true }));
    },
    clearKilledWaiters() {
      for (const waiter of listFolder(stagingArea)) {
        if (!isOwnerDead(`${stagingArea}/${waiter}`, waiter)) continue;
        // Moved away first: a waiter that was only slow must not take the lock with an emptied directory.
        const doomed = `${lock}/${marker}/${waiter}`;
        unlessAbsent(() => fs.renameSync(`${stagingArea}/${waiter}`, doomed));
        fs.rmSync(doomed, { recursive: true, force: true });
      }
    },
  };
}

export interface LockDirectory {
  /** A folder of this name is in the lock exactly as long as this process holds it. */
  readonly marker: string;
  readonly fileSystem: {
    mkdirSync(): void;
    statSync(): { mtime: Date };
    utimesSync(path: string, atime: Date, mtime: Date): void;
    rmdirSync(): void;
  };
  /** By PID, which is near enough to the order of arrival. It only paces the polling. */
  waitersAhead(): number;
  giveUp(): void;
  clearKilledWaiters(): void;
}
