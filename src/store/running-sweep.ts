// How a sweep shares the store with other calls: its lock, the leases that it holds, and waiting for it.
import fs from "node:fs";
import * as z from "zod/mini";
import type { Location } from "../core/config.ts";
import { parseJson } from "../core/text.ts";
import { bestEffort, listFolder, readBounded } from "../host/files.ts";
import { replaceFile } from "./disk.ts";
import { endOwner, heartbeatOf, HEARTBEAT_SECONDS, isOwnerDead, isOwnerStalled } from "./lock/lock-owner.ts";
import { tryLock, type Lock } from "./lock/lock.ts";
import { slowness, waitOnHolder } from "./lock/waiting.ts";
import type { StorePaths } from "./paths.ts";
import type { Session } from "./session.ts";

const progressSchema = z.object({
  /** The sweep's marker in its lock. */
  owner: z.string(),
  /** How many times it has changed something that a waiting call may need. */
  steps: z.number(),
  /** What it is tearing down. An ADD or a DEL of these containers waits, and no ADD gets these addresses. */
  containers: z.array(z.string()),
  addresses: z.array(z.string()),
  /** With `sticky`, once it has a plan: the addresses that it means to free. A pod waits only for one of these. */
  planned: z.optional(z.array(z.string())),
  /** The marker of the plugin whose DEL it started last. */
  plugin: z.optional(z.string()),
});

export type Progress = z.output<typeof progressSchema>;

export interface RunningSweep extends Pick<Progress, "containers" | "addresses" | "planned"> {
  /** Changes with each of its steps, and with the next sweep. */
  readonly stage: string;
}

function readProgress({ sweepProgress }: StorePaths): Progress | undefined {
  if (!fs.existsSync(sweepProgress)) return undefined;
  return progressSchema.safeParse(parseJson(bestEffort(() => readBounded(sweepProgress).text) ?? "")).data;
}

/** Fails once the sweep has lost its lock. */
export function publishProgress(paths: StorePaths, lock: Lock, progress: Omit<Progress, "owner">): void {
  replaceFile(lock, paths.sweepProgress, JSON.stringify({ owner: lock.marker, ...progress }), { isDurable: false });
}

export function withdrawProgress(paths: StorePaths, lock: Lock): void {
  bestEffort(() => fs.renameSync(paths.sweepProgress, `${lock.folder}/progress`));
}

/** The owner of the sweep's lock. One that has stalled is ended, so that the caller can take over. */
function findOwner({ sweepLock }: StorePaths): string | undefined {
  if (!fs.existsSync(sweepLock)) return undefined;
  const owner = listFolder(sweepLock).find((marker) => !isOwnerDead(sweepLock, marker));
  if (owner === undefined || !isOwnerStalled(sweepLock, owner)) return owner;
  endOwner(owner);
  // A process that is stuck in the kernel does not die, but it will never run again.
  fs.rmSync(`${sweepLock}/${owner}`, { recursive: true, force: true });
  return undefined;
}

/** Undefined when no sweep runs. Read under the store's lock, it has every lease that a sweep may be tearing down. */
export function findRunningSweep(paths: StorePaths): RunningSweep | undefined {
  const progress = readProgress(paths);
  const owner = findOwner(paths);
  if (progress && progress.owner === owner) return { ...progress, stage: `${owner} ${progress.steps}` };
  // The DEL of a sweep that was killed would go on, and take the rules of a sandbox that comes back.
  if (progress?.plugin !== undefined) endOwner(progress.plugin);
  return owner === undefined ? undefined : { stage: `${owner} 0`, containers: [], addresses: [] };
}

/** Undefined while another sweep runs. */
export const takeSweepLock = (paths: StorePaths): Lock | undefined =>
  findRunningSweep(paths) ? undefined : tryLock(paths.sweepLock);

/** Several heartbeats, so that a `lockTimeout` of 0 still lets a sweep finish. */
const SHORTEST_WAIT_SECONDS = 3 * HEARTBEAT_SECONDS;

/** Waits until the sweep has taken a step since `seen`, or has ended. */
export async function awaitSweepStep(
  { paths, network }: Session<Location>,
  seen: RunningSweep | undefined,
): Promise<void> {
  if (!seen) return;
  const lock = paths.sweepLock;
  await waitOnHolder({
    lock,
    seconds: Math.max(network.lockTimeout, SHORTEST_WAIT_SECONDS),
    // Each of a sweep's steps has a time limit of its own, so one whose heart beats will get on.
    movement: () =>
      listFolder(lock)
        .map((owner) => heartbeatOf(lock, owner))
        .join(),
    attempt: () => findRunningSweep(paths)?.stage !== seen.stage || undefined,
    pause: (waited) => (0.05 + Math.min(waited / 4, 0.2)) * slowness() * (0.5 + Math.random()),
  });
}

export async function awaitSweepLock(session: Session<Location>): Promise<Lock> {
  for (;;) {
    const lock = takeSweepLock(session.paths);
    if (lock) return lock;
    await awaitSweepStep(session, findRunningSweep(session.paths));
  }
}
