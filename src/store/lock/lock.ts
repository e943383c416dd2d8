import fs from "node:fs";
import lockfile from "proper-lockfile";
import { errnoOf, ErrorCode, Failure } from "../../core/errors.ts";
import { bestEffort, listFolder } from "../../host/files.ts";
import { lockDirectory, type LockDirectory } from "./lock-directory.ts";
import { HEARTBEAT_LIMIT_SECONDS, HEARTBEAT_SECONDS, markerOfProcess } from "./lock-owner.ts";
import { slowness, waitOnHolder } from "./waiting.ts";

export interface Lock {
  /**
   * A folder that exists only while the lock is ours. A rename into or out of it
   * therefore fails once the lock has been taken over, however long this process slept.
   */
  readonly folder: string;
  readonly marker: string;
  assertHeld(): void;
  /** Makes a child process the owner, so that the lock is never free in between. If that fails, it is released. */
  handTo(pid: number): void;
  release(): void;
}

/** A little under what one call holds the store's lock for. */
const TURN_SECONDS = 0.004;
const LOOKS_PER_ATTEMPT = 8;
/** A sweep takes the lock in the background, for a moment at a time. That must not fail a call whose `lockTimeout` is 0. */
const SHORTEST_WAIT_SECONDS = 1;

export class LockLost extends Failure {
  constructor(path: string) {
    super(ErrorCode.tryAgain, `the lock ${path} was taken over or deleted while this call held it; try again`);
  }
}

function attemptLock(path: string, directory: LockDirectory): Lock | undefined {
  let unlock: () => void;
  try {
    unlock = lockfile.lockSync(path, {
      lockfilePath: path,
      fs: directory.fileSystem,
      realpath: false,
      stale: HEARTBEAT_LIMIT_SECONDS * 1000,
      update: HEARTBEAT_SECONDS * 1000,
      // The default ends the process. Here every change checks the marker for itself.
      onCompromised: () => undefined,
    });
  } catch (error) {
    if (errnoOf(error) === "ELOCKED") return undefined;
    throw error;
  }
  const { marker } = directory;
  const folder = `${path}/${marker}`;
  const release = (): void => {
    try {
      unlock();
    } catch {
      // The library gives up on a lock whose heartbeat failed. If this fails too, the lock ends with the process.
      bestEffort(() => directory.fileSystem.rmdirSync());
    }
  };
  return {
    folder,
    marker,
    assertHeld() {
      if (!fs.existsSync(folder)) throw new LockLost(path);
    },
    handTo(pid) {
      const heir = markerOfProcess(pid);
      if (heir !== undefined) bestEffort(() => fs.renameSync(folder, `${path}/${heir}`));
      release();
    },
    release,
  };
}

export function tryLock(path: string, { mayInherit = false } = {}): Lock | undefined {
  const directory = lockDirectory(path, mayInherit);
  let lock: Lock | undefined;
  try {
    lock = attemptLock(path, directory);
    if (lock) bestEffort(() => directory.clearKilledWaiters());
    return lock;
  } finally {
    if (!lock) directory.giveUp();
  }
}

/** Changes with each turn, even with two of one process: the rename that takes the lock sets its ctime. */
const turnOf = (path: string): string =>
  [fs.statSync(path, { throwIfNoEntry: false })?.ctimeMs, listFolder(path)].join();

/** Fails when one holder keeps the lock for `seconds`. */
export async function acquireLock(path: string, seconds: number, isUrgent = false): Promise<Lock> {
  const directory = lockDirectory(path);
  let attempts = 0;
  try {
    const lock = await waitOnHolder({
      lock: path,
      seconds: Math.max(seconds, SHORTEST_WAIT_SECONDS),
      movement: () => turnOf(path),
      // An attempt costs ten times a look, and between looks only a holder's death can be missed.
      attempt: (isLast) =>
        attempts++ % LOOKS_PER_ATTEMPT === 0 || isLast || !fs.existsSync(path)
          ? attemptLock(path, directory)
          : undefined,
      // The first in line polls briskly. The rest of a crowd leaves the holder its CPU, the more so on a slow node.
      pause: (waited) => 0.001 + waited / 1000 + (isUrgent ? 0 : directory.waitersAhead() * TURN_SECONDS * slowness()),
    });
    // In a crowd the staging area is full of living waiters, and looking at each would slow them all.
    if (attempts === 1) bestEffort(() => directory.clearKilledWaiters());
    return lock;
  } catch (error) {
    directory.giveUp();
    throw error;
  }
}
