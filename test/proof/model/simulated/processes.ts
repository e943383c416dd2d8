// The plugin's processes on a simulated node. They take turns in one real process, and each knows which it is.
import { AsyncLocalStorage } from "node:async_hooks";
import type { World } from "./world.ts";

/**
 * What befalls a sweeper at its step number `at`, or at the first step of that name. A `slow` one goes on after a while,
 * and a `stalled` one never. One that is `taken for dead` loses its locks, and goes on all the same.
 */
export interface Fate {
  readonly how: "slow" | "stalled" | "killed" | "taken for dead";
  readonly at: number | string;
  /** What happens on the node at the start of its pause. */
  readonly meanwhile?: () => void;
}

export interface SimulatedProcess {
  readonly world: World;
  readonly pid: number;
  fate?: Fate | undefined;
  steps: number;
  opens: number;
  isPaused?: boolean;
  stalledAt?: number;
  isTakenForDead?: boolean;
  isKilled?: boolean;
  hasEnded?: boolean;
}

const running = new AsyncLocalStorage<SimulatedProcess>();

export const currentProcess = (): SimulatedProcess | undefined => running.getStore();

export function spawn(world: World, fate?: Fate): SimulatedProcess {
  const process = { world, pid: world.nextPid++, fate, steps: 0, opens: 0 };
  world.plugins.set(process.pid, process);
  return process;
}

export function end(process: SimulatedProcess): void {
  process.hasEnded = true;
  process.world.plugins.delete(process.pid);
  if (process.world.flock?.pid === process.pid) process.world.flock = undefined;
}

export function kill(process: SimulatedProcess): void {
  process.isKilled = true;
  end(process);
}

export const runAs = <Result>(process: SimulatedProcess, work: () => Promise<Result>): Promise<Result> =>
  running.run(process, work).finally(() => end(process));

export function assertAlive(): void {
  if (currentProcess()?.isKilled) throw new Error("the process was killed");
}

/** Called before each change on the node. Returns the fate that is due now, unless that is a kill, which it carries out. */
export function takeStep(name: string, mayPause: boolean): Fate | undefined {
  const process = currentProcess();
  const fate = process?.fate;
  const counts = fate !== undefined && (mayPause || fate.how === "killed");
  const isDue = process && counts && (fate.at === name || fate.at === process.steps++);
  if (isDue) process.fate = undefined;
  if (isDue && fate.how === "killed") kill(process);
  assertAlive();
  return isDue ? fate : undefined;
}
