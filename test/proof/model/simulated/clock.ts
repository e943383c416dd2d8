// Takes the place of src/host/clock.ts. Time passes only by waiting, so a history does not depend on the machine's load.
import { setImmediate as nextTurn } from "node:timers/promises";
import { assertAlive, currentProcess, type SimulatedProcess } from "./processes.ts";

export { afterIdle, awakeSeconds, blockBriefly } from "../../../../src/host/clock.ts";

interface Timer {
  readonly due: number;
  readonly owner: SimulatedProcess | undefined;
  readonly fire: () => void;
}

/** No call waits this long, however many of its tools hang. */
const LONGEST_WAIT_SECONDS = 3600;

let now = 0;
let timers: Timer[] = [];

/** It creeps, so that a loop that polls it comes to an end. */
export const monotonicSeconds = (): number => (now += 1e-5);

export async function sleep(seconds: number): Promise<void> {
  const owner = currentProcess();
  if (!owner?.hasEnded) await new Promise<void>((fire) => timers.push({ due: now + seconds, owner, fire }));
  // Like a real one, a timer that outlives its process troubles nobody.
  if (owner?.isKilled) assertAlive();
}

/** Lets the processes run, and the time pass, until `isDone`. */
export async function runUntil(isDone: () => boolean): Promise<void> {
  for (const began = now; ;) {
    await nextTurn();
    // A process that was killed is woken, so that it can unwind. Nothing that it does has any effect.
    const ended = timers.filter(({ owner }) => owner?.hasEnded);
    timers = timers.filter(({ owner }) => !owner?.hasEnded);
    const unwinding = ended.filter(({ owner }) => owner?.isKilled);
    for (const { fire } of unwinding) fire();
    if (unwinding.length > 0) continue;
    if (isDone()) return;
    const [next] = timers.sort((one, other) => one.due - other.due);
    if (!next || next.due - began > LONGEST_WAIT_SECONDS) throw new Error("the call does not end");
    timers.shift();
    now = Math.max(now, next.due);
    next.fire();
  }
}

export function resetClock(): void {
  [now, timers] = [0, []];
}
