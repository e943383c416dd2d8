// The marker inside a lock directory. Its name says who holds the lock, and its mtime is that owner's heartbeat.
import fs from "node:fs";
import { bestEffort, unlessAbsent } from "../../host/files.ts";
import { endProcess, isOwnProc, isRunnable, isRunning, self, statusOf, uptime } from "../../host/proc/identity.ts";

export const HEARTBEAT_SECONDS = 1;

/** How long an owner in another PID namespace may go without a heartbeat. */
export const HEARTBEAT_LIMIT_SECONDS = 10;

/** How long a sweep may go without one, before a call that needs it ends it and takes over. */
const STALL_SECONDS = 60;

function markerOf({ pid, start }: { pid: number; start: number }): string {
  const { boot, init } = self();
  return [pid, start, init, boot.replace(/[^\w-]/g, "")].join(".");
}

export const ownMarker = (): string => markerOf(self().status);

/** Undefined when /proc does not show the process. */
export function markerOfProcess(pid: number): string | undefined {
  const status = isOwnProc() ? statusOf(pid) : undefined;
  return status && markerOf(status);
}

/** The mtime holds the uptime, so that a step of the wall clock makes no lock stale or eternal. */
export function beat(marker: string): void {
  const now = uptime();
  fs.utimesSync(marker, now, now);
}

function parseMarker(name: string): { pid: number; start: number; isVisible: boolean } | undefined {
  const [pid, start, init, boot] = name.split(".");
  const [, , ownInit, ownBoot] = ownMarker().split(".");
  // The boot ID alone is not enough: one /proc can show another than the next, as under LXD.
  const isVisible = init === ownInit;
  return isVisible || boot === ownBoot ? { pid: Number(pid), start: Number(start), isVisible } : undefined;
}

export function heartbeatOf(folder: string, name: string): number {
  return (unlessAbsent(() => fs.statSync(`${folder}/${name}`))?.mtimeMs ?? Infinity) / 1000;
}

/** A file that the owner makes in its marker gives that the wall clock's time, until the next heartbeat. */
function silenceOf(folder: string, name: string): number {
  const heartbeat = heartbeatOf(folder, name);
  return Math.min(Math.abs(uptime() - heartbeat), Math.abs(Date.now() / 1000 - heartbeat));
}

export function isOwnerDead(folder: string, name: string): boolean {
  const owner = parseMarker(name);
  if (!owner) return true;
  return owner.isVisible ? !isRunning(owner.pid, owner.start) : silenceOf(folder, name) > HEARTBEAT_LIMIT_SECONDS;
}

export function isOwnerRunnable(name: string): boolean {
  const owner = parseMarker(name);
  return owner?.isVisible === true && isRunnable(owner.pid);
}

export function isOwnerStalled(folder: string, name: string): boolean {
  const silence = silenceOf(folder, name);
  // It is infinite for a marker that has gone meanwhile, whose owner has done nothing wrong.
  return silence > STALL_SECONDS && silence < Infinity && !isOwnerRunnable(name);
}

/** Kills the process, if the marker names one of this boot and this PID namespace that still runs. */
export function endOwner(name: string): void {
  const pid = parseMarker(name)?.pid ?? 0;
  if (pid > 1 && markerOfProcess(pid) === name) endProcess(pid);
}

export function describeOwner(name: string): string {
  const owner = parseMarker(name);
  if (!owner) return "a process of an earlier boot";
  if (!owner.isVisible) return `process ${owner.pid} of another PID namespace`;
  const isStopped = bestEffort(() => statusOf(owner.pid))?.state.toUpperCase() === "T";
  return `process ${owner.pid}${isStopped ? ", which is stopped" : ""}`;
}
