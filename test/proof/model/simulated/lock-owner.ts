// Takes the place of src/store/lock/lock-owner.ts: a lock's owner is a simulated process.
import { monotonicSeconds } from "./clock.ts";
import { currentProcess, kill, type SimulatedProcess } from "./processes.ts";

export const HEARTBEAT_SECONDS = 1;
export const HEARTBEAT_LIMIT_SECONDS = 10;
const STALL_SECONDS = 60;

const ownerOf = (marker: string): SimulatedProcess | undefined => currentProcess()?.world.plugins.get(Number(marker));

export const ownMarker = (): string => String(currentProcess()?.pid);
export const markerOfProcess = (pid: number): string => String(pid);
export const beat = (): void => undefined;
export const heartbeatOf = (_lock: string, marker: string): number => ownerOf(marker)?.stalledAt ?? monotonicSeconds();
export const isOwnerDead = (_lock: string, marker: string): boolean =>
  ownerOf(marker)?.isTakenForDead ?? !ownerOf(marker);
export const isOwnerRunnable = (): boolean => false;
export const describeOwner = (marker: string): string => `process ${marker}`;

export const isOwnerStalled = (lock: string, marker: string): boolean =>
  monotonicSeconds() - heartbeatOf(lock, marker) > STALL_SECONDS;

export function endOwner(marker: string): void {
  const owner = ownerOf(marker);
  if (owner) kill(owner);
}
