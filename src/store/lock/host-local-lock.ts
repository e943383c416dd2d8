// host-local's own lock: flock(2) on `lock`. Node has no flock, so flock(1) takes it on a descriptor of ours.
import fs from "node:fs";
import { ErrorCode, exitStatusOf, Failure, toFailure } from "../../core/errors.ts";
import { bestEffort } from "../../host/files.ts";
import { readProc } from "../../host/proc/identity.ts";
import { runTool, TimeLimitFailure } from "../../host/tools.ts";
import type { StorePaths } from "../paths.ts";

/** Whoever can open the file can hold the lock, and with it every pod's start. */
const LOCK_MODE = 0o600;
const READABLE_BY_OTHERS = 0o004;
/** host-local holds it for milliseconds, so even a call with no time left waits this long. */
const SHORTEST_WAIT_SECONDS = 2;
/** How long an ADD or a DEL lets a flock(1) hang that has no lock to wait for. */
const FLOCK_START_SECONDS = 1;
const IS_HELD_STATUS = 1;

export function openHostLocalLock(paths: StorePaths): number {
  const { O_RDONLY, O_CREAT, O_NONBLOCK } = fs.constants;
  return fs.openSync(paths.hostLocalLock, O_RDONLY | O_CREAT | O_NONBLOCK, LOCK_MODE);
}

/** The first release made it readable by all. */
export function protectHostLocalLock({ hostLocalLock }: StorePaths): void {
  if (fs.statSync(hostLocalLock).mode & READABLE_BY_OTHERS) fs.chmodSync(hostLocalLock, LOCK_MODE);
}

function holderOf(descriptor: number): string {
  const holding = new RegExp(`^\\d+: FLOCK +\\w+ +WRITE +(\\d+) +\\w+:\\w+:${fs.fstatSync(descriptor).ino} `, "m");
  const pid = bestEffort(() => holding.exec(readProc("locks")))?.[1];
  return pid === undefined ? "host-local" : `process ${pid}`;
}

async function flock(paths: StorePaths, descriptor: number, seconds: number, startSeconds?: number): Promise<void> {
  try {
    // Without waiting first, so that a flock that hangs is not taken for a lock that is held.
    await runTool("flock", ["-x", "-n", "3"], { descriptor, seconds: startSeconds });
    return;
  } catch (error) {
    // A flock that is broken may exit with the same status. It then fails below as well.
    if (exitStatusOf(error) !== IS_HELD_STATUS) throw error;
  }
  try {
    await runTool("flock", ["-x", "3"], { descriptor, seconds: Math.max(seconds, SHORTEST_WAIT_SECONDS) });
  } catch (error) {
    if (!(error instanceof TimeLimitFailure)) throw error;
    const message = `timed out waiting for host-local's lock ${paths.hostLocalLock}, held by ${holderOf(descriptor)}`;
    throw new Failure(ErrorCode.tryAgain, message);
  }
}

/** Resolves to the function that releases it. Fails with code 11 when it is held, and with 5 when flock(1) is broken. */
export async function takeHostLocalLock(
  paths: StorePaths,
  seconds: number,
  startSeconds?: number,
): Promise<() => void> {
  const descriptor = openHostLocalLock(paths);
  try {
    await flock(paths, descriptor, seconds, startSeconds);
    return () => fs.closeSync(descriptor);
  } catch (error) {
    fs.closeSync(descriptor);
    throw error;
  }
}

/** Where the lock cannot be had at all, no sweep can free anything either, so `work` is safe without it. */
export async function asHostLocal<Result>(paths: StorePaths, seconds: number, work: () => Result): Promise<Result> {
  const unlock = await takeHostLocalLock(paths, seconds, FLOCK_START_SECONDS).catch((error: unknown) => {
    if (toFailure(error).code === ErrorCode.tryAgain) throw error;
  });
  try {
    return work();
  } finally {
    unlock?.();
  }
}
