import fs from "node:fs";
import lockfile from "proper-lockfile";
import { errnoOf, ErrorCode, Failure } from "../../core/errors.ts";
import { monotonicSeconds, sleep } from "../../host/clock.ts";
import { bestEffort, listFolder } from "../../host/files.ts";
import { lockDirectory, type LockDirectory } from "./lock-directory.ts";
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

const LONGEST_PAUSE_SECONDS = 0.25;
/** A little under what one call holds the store's lock for. */
const TURN_SECONDS = 0.004;
const LOOKS_PER_ATTEMPT = 8;

/** All the waits of one call share `lockTimeout`. Time spent working does not count. */
export class Deadline {
  readonly seconds: number;
  private spent = 0;

  constructor(seconds: number) {
    this.seconds = seconds;
  }

  get left(): number {
    return Math.max(0, this.seconds - this.spent);
  }

  /** `pause` gives the seconds until the next attempt. */
  async waitFor<Value>(
    attempt: (isLast: boolean) => Value | undefined,
    pause: (waited: number) => number,
  ): Promise<Value | undefined> {
    const [began, allowed] = [monotonicSeconds(), this.left];
    for (let waited = 0; ; waited = monotonicSeconds() - began) {
      const value = attempt(waited >= allowed);
      if (value !== undefined || waited >= allowed) {
        this.spent += waited;
        return value;
      }
      await sleep(Math.min(allowed - waited, pause(waited), LONGEST_PAUSE_SECONDS));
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

function timedOut(path: string, deadline: Deadline): Failure {
  const [owner] = listFolder(path);
  const holder = owner === undefined ? "other calls, in turn" : describeOwner(owner);
  return new Failure(
    ErrorCode.tryAgain,
    `timed out after ${deadline.seconds} s waiting for the lock ${path}, held by ${holder}`,
  );
}

export async function acquireLock(path: string, deadline: Deadline): Promise<Lock> {
  const directory = lockDirectory(path);
  let lock: Lock | undefined;
  let attempts = 0;
  try {
    lock = await deadline.waitFor(
      // An attempt costs ten times a look, and between looks only a holder's death can be missed.
      (isLast) =>
        attempts++ % LOOKS_PER_ATTEMPT === 0 || isLast || !fs.existsSync(path)
          ? attemptLock(path, directory)
          : undefined,
      // The first in line polls briskly, and the rest of a crowd leaves the holder its CPU.
      (waited) => 0.001 + waited / 1000 + directory.waitersAhead() * TURN_SECONDS,
    );
  } finally {
    if (!lock) directory.giveUp();
  }
  if (!lock) throw timedOut(path, deadline);
  // In a crowd the staging area is full of living waiters, and looking at each would slow them all.
  if (attempts === 1) bestEffort(() => directory.clearKilledWaiters());
  return lock;
}

/** Waits for the present holder to finish, or until there is no need to, without queueing for the lock. */
export async function awaitRelease(path: string, deadline: Deadline, isNeedless = (): boolean => false): Promise<void> {
  const owners = listFolder(path);
  const hasLeft = (owner: string): boolean => !fs.existsSync(`${path}/${owner}`) || isOwnerDead(path, owner);
  const pause = (waited: number): number => (0.005 + waited / 4) * (0.5 + Math.random());
  if (!(await deadline.waitFor(() => owners.every(hasLeft) || isNeedless() || undefined, pause))) {
    throw timedOut(path, deadline);
  }
}
