// The signs that somebody still uses a sandbox, or holds its netns.
import { TICKS_PER_SECOND, type Netns } from "../core/lease.ts";
import { anyOf, NO, problemSign, yes, type Sign } from "./evidence.ts";
import type { Process, ProcessScan, Survey } from "./observations.ts";

const SHORTEST_SEARCHABLE_ID = 32;

function hasWord(text: string, word: string): boolean {
  const isLetterAt = (index: number): boolean => /[a-zA-Z0-9]/.test(text.charAt(index));
  for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
    if (!isLetterAt(at - 1) && !isLetterAt(at + word.length)) return true;
  }
  return false;
}

function findProcess(
  scans: readonly ProcessScan[],
  fits: (process: Process, scan: ProcessScan) => boolean,
): Process | undefined {
  for (const scan of scans) {
    const found = scan.processes.find((process) => fits(process, scan));
    if (found) return found;
  }
  return undefined;
}

export const runningPlugin = (scans: readonly ProcessScan[], containerId: string): Process | undefined =>
  findProcess(scans, ({ plugin }) => plugin?.containerId === containerId);

/** A plugin at work on the container, a process in its cgroup, or its shim with a child. */
export function idSign(scans: readonly ProcessScan[], containerId: string): Sign {
  const plugin = runningPlugin(scans, containerId);
  if (plugin) return yes(`a CNI plugin (process ${plugin.pid}) is at work on it`);
  if (containerId.length < SHORTEST_SEARCHABLE_ID) return NO;
  const member = findProcess(
    scans,
    ({ pid, cgroup, shimId }, { processes }) =>
      hasWord(cgroup, containerId) || (shimId === containerId && processes.some(({ parent }) => parent === pid)),
  );
  return member ? yes(`process ${member.pid} belongs to its container`) : NO;
}

/** A shim can outlive its container, when the runtime was killed while it deleted that. */
export function shimSign(scans: readonly ProcessScan[], containerId: string): Sign {
  if (containerId.length < SHORTEST_SEARCHABLE_ID) return NO;
  const shim = findProcess(scans, ({ shimId }) => shimId === containerId);
  return shim ? yes(`process ${shim.pid} belongs to its container`) : NO;
}

export function threadSign(scans: readonly ProcessScan[], inode: number | undefined): Sign {
  const thread = scans.map(({ threads }) => threads.get(inode ?? 0)?.[0]).find(Boolean);
  return thread ? yes(`process ${thread.pid} is in its netns`) : NO;
}

/** Environments and arguments tell of a sandbox that is starting, and one whose netns has gone is not. */
export function scanSign(scans: readonly ProcessScan[], mayBeStarting: boolean): Sign {
  return anyOf(
    ...scans.map(({ problem, wordsProblem }) => problemSign(problem ?? (mayBeStarting ? wordsProblem : undefined))),
  );
}

/**
 * For a netns that has left its path: whether its inode number now belongs to another netns.
 * `younger` are the namespaces of later leases, each still at its path.
 */
export function isInodeReused(netns: Netns, uptime: number, survey: Survey, younger: readonly Netns[]): boolean {
  const socket = survey.sockets.get(netns.inode);
  if (netns.kind === "process" && netns.socket !== undefined && socket !== undefined) return socket !== netns.socket;
  const holders = survey.holders.filter(({ inode }) => inode === netns.inode);
  if (netns.kind === "mount") {
    if (holders.some(({ access }) => access?.ctime === netns.ctime)) return false;
    // Opening /proc/PID/ns/net gives a netns that only threads hold a fresh ctime.
    const hasThread = threadSign(survey.scans, netns.inode).seen === "yes";
    if (holders.some(({ kind, access }) => access && (kind === "mount" || !hasThread))) return true;
  }
  // A process that was running before the lease may have shared its netns all along.
  const leaseTicks = Math.round(uptime * TICKS_PER_SECOND);
  return younger.some((other) => other.inode === netns.inode && (other.kind === "mount" || other.start >= leaseTicks));
}

export function holderSign(survey: Survey, inode: number | undefined): Sign {
  const holder = survey.holders.find((candidate) => candidate.inode === inode);
  return holder
    ? yes(`its netns left its path, but ${holder.description} holds it`)
    : problemSign(survey.holderProblem);
}
