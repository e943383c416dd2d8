// Who holds a network's locks, and does not let go.
import fs from "node:fs";
import { monotonicSeconds, sleep } from "../../host/clock.ts";
import { bestEffort, listFolder, unlessAbsent } from "../../host/files.ts";
import { readProc, statusOf } from "../../host/proc/identity.ts";
import { argumentsOf, forEachProcess } from "../../host/proc/processes.ts";
import { describeOwner, isOwnerDead } from "../../store/lock/lock-owner.ts";
import type { StorePaths } from "../../store/paths.ts";

/** A call holds a lock for milliseconds. */
export const STUCK_SECONDS = 3;
const LOOK_SECONDS = 0.2;

export interface LockHolder {
  readonly lock: string;
  readonly isHostLocals: boolean;
  readonly description: string;
  /** Undefined for a process of another PID namespace. */
  readonly pid: number | undefined;
  readonly isSuspended: boolean;
  readonly isStillHeld: () => boolean;
}

const isSuspended = (pid: number): boolean => bestEffort(() => statusOf(pid))?.state.toUpperCase() === "T";

/** /proc/locks names the process that took the lock, which may be a flock(1) that has ended. Descriptors tell better. */
function hostLocalHoldings(lock: string): LockHolder[] {
  const wanted = unlessAbsent(() => fs.statSync(lock));
  const holdings: LockHolder[] = [];
  if (!wanted) return holdings;
  forEachProcess((pid) => {
    for (const descriptor of listFolder(`/proc/${pid}/fd`)) {
      const link = `/proc/${pid}/fd/${descriptor}`;
      if (!bestEffort(() => fs.readlinkSync(link))?.endsWith("/lock")) continue;
      const isStillHeld = (): boolean =>
        /^lock:.* FLOCK /m.test(bestEffort(() => readProc(`${pid}/fdinfo/${descriptor}`)) ?? "");
      const stats = isStillHeld() ? bestEffort(() => fs.statSync(link)) : undefined;
      if (stats?.ino !== wanted.ino || stats.dev !== wanted.dev) continue;
      const description = `process ${pid} (${argumentsOf(pid)[0] ?? ""})`;
      holdings.push({ lock, isHostLocals: true, description, pid, isSuspended: isSuspended(pid), isStillHeld });
    }
  });
  return holdings;
}

function ownHoldings(lock: string): LockHolder[] {
  return listFolder(lock).map((marker) => {
    const description = describeOwner(marker);
    const pid = description.includes("namespace") ? undefined : parseInt(marker);
    const isStillHeld = (): boolean => fs.existsSync(`${lock}/${marker}`) && !isOwnerDead(lock, marker);
    return { lock, isHostLocals: false, description, pid, isSuspended: isSuspended(pid ?? 0), isStillHeld };
  });
}

/** Takes no lock. It waits only while one is held. */
export async function findStuckHolders({ hostLocalLock, storeLock }: StorePaths): Promise<LockHolder[]> {
  let holdings = [...hostLocalHoldings(hostLocalLock), ...ownHoldings(storeLock)];
  const end = monotonicSeconds() + STUCK_SECONDS;
  for (;;) {
    holdings = holdings.filter(({ isStillHeld }) => isStillHeld());
    if (holdings.length === 0 || monotonicSeconds() > end) return holdings;
    await sleep(LOOK_SECONDS);
  }
}
