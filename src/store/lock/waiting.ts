// Waiting for a lock's holder. A wait fails only when one holder has been stuck for `lockTimeout`.
import { ErrorCode, Failure } from "../../core/errors.ts";
import { monotonicSeconds, sleep } from "../../host/clock.ts";
import { listFolder } from "../../host/files.ts";
import { describeOwner, isOwnerRunnable } from "./lock-owner.ts";

const LONGEST_PAUSE_SECONDS = 2;
/** On a fast node, even a whole crowd of calls has ended by then. */
const USUAL_CALL_SECONDS = 3;

/** A call that is still here after many seconds is on a slow node, where frequent polling would starve the lock's holder. */
export const slowness = (): number => Math.max(1, monotonicSeconds() / USUAL_CALL_SECONDS);

export interface Wait<Value> {
  readonly lock: string;
  /** How long `movement` may stay the same. */
  readonly seconds: number;
  /** Any text that changes when the lock changes hands, or its holder shows progress. */
  movement(): string;
  /** Undefined while the wait has to go on. */
  attempt(isLast: boolean): Value | undefined;
  /** The seconds until the next attempt. */
  pause(waited: number): number;
}

function timedOut({ lock, seconds }: Wait<unknown>): Failure {
  const [owner] = listFolder(lock);
  const holder = owner === undefined ? "a call that has ended" : describeOwner(owner);
  return new Failure(
    ErrorCode.tryAgain,
    `timed out after ${seconds} s waiting for the lock ${lock}, held by ${holder}`,
  );
}

export async function waitOnHolder<Value>(wait: Wait<Value>): Promise<Value> {
  const began = monotonicSeconds();
  let [movement, movedAt] = ["", began];
  for (;;) {
    const isLast = monotonicSeconds() - movedAt >= wait.seconds;
    const value = wait.attempt(isLast);
    if (value !== undefined) return value;
    const latest = wait.movement();
    // A holder that only waits for the CPU is slow, and not stuck.
    if (latest !== movement || (isLast && listFolder(wait.lock).some(isOwnerRunnable))) {
      [movement, movedAt] = [latest, monotonicSeconds()];
    } else if (isLast) throw timedOut(wait);
    await sleep(Math.min(wait.pause(monotonicSeconds() - began), LONGEST_PAUSE_SECONDS));
  }
}
