import fs from "node:fs";
import lockfile from "proper-lockfile";
import { errnoOf, ErrorCode, Failure } from "../core/errors.ts";
import { monotonicSeconds, sleep } from "../host/clock.ts";
import { bestEffort, listFolder } from "../host/files.ts";
import { lockDirectory } from "./lock-directory.ts";
import type { LockDirectory } from "./lock-directory.ts";
import { describeOwner, HEARTBEAT_LIMIT_SECONDS, HEARTBEAT_SECONDS, isOwnerDead } from "./lock-owner.ts";

export interface Lock {
  /**
   * A folder that exists only while the lock is ours. A rename into or out of it
   * therefore fails once the lock has been taken over, however long this process slept.
   */
  readonly folder: string;
  assertHeld(): void;
  release(): void;
}

/** All the waits of one call share `lockTimeout`. Time spent working does not count. */
export class Patience {
  readonly seconds: number;
  private spent = 0;

  constructor(seconds: number) {
    this.seconds = seconds;
  }

  get left(): number {
    return Math.max(0, this.seconds - this.spent);
  }

  /** Polls less often as the wait grows, so that a crowd of waiters leaves the holder its CPU. */
  async waitFor<Value>(attempt: () => Value | undefined): Promise<Value | undefined> {
    const [began, allowed] = [monotonicSeconds(), this.left];
    for (let waited = 0; ; waited = monotonicSeconds() - began) {
      const value = attempt();
      if (value !== undefined || waited >= allowed) {
        this.spent += waited;
        return value;
      }
      await sleep(Math.min(allowed - waited, Math.min(0.002 + waited / 4, 0.1) * (0.5 + Math.random())));
    }
  }
}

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
  return {
    folder: directory.ownFolder,
    assertHeld() {
      if (!fs.existsSync(directory.ownFolder)) throw new LockLost(path);
    },
    release() {
      try {
        unlock();
      } catch {
        // The library gives up on a lock whose heartbeat failed. If this fails too, the lock ends with the process.
        bestEffort(() => directory.fileSystem.rmdirSync());
      }
    },
  };
}

export function tryLock(path: string): Lock | undefined {
  const directory = lockDirectory(path);
  let lock: Lock | undefined;
  try {
    lock = attemptLock(path, directory);
    if (lock) bestEffort(() => directory.clearKilledWaiters());
    return lock;
  } finally {
    if (!lock) directory.giveUp();
  }
}

function timedOut(path: string, patience: Patience): Failure {
  const [owner] = listFolder(path);
  const holder = owner === undefined ? "other calls, in turn" : describeOwner(owner);
  return new Failure(
    ErrorCode.tryAgain,
    `timed out after ${patience.seconds} s waiting for the lock ${path}, held by ${holder}`,
  );
}

export async function acquireLock(path: string, patience: Patience): Promise<Lock> {
  const directory = lockDirectory(path);
  let lock: Lock | undefined;
  let attempts = 0;
  try {
    lock = await patience.waitFor(() => {
      attempts++;
      return attemptLock(path, directory);
    });
  } finally {
    if (!lock) directory.giveUp();
  }
  if (!lock) throw timedOut(path, patience);
  // In a crowd the staging area is full of living waiters, and looking at each would slow them all.
  if (attempts === 1) bestEffort(() => directory.clearKilledWaiters());
  return lock;
}

/** Waits for the present holder to finish, without queueing for the lock. */
export async function awaitRelease(path: string, patience: Patience): Promise<void> {
  const owners = listFolder(path);
  const hasLeft = (owner: string): boolean => !fs.existsSync(`${path}/${owner}`) || isOwnerDead(path, owner);
  if (!(await patience.waitFor(() => owners.every(hasLeft) || undefined))) throw timedOut(path, patience);
}
