// The signs that somebody still uses a sandbox, or holds its netns.
import { netnsOf, TICKS_PER_SECOND, type Netns } from "../core/lease.ts";
import { NO, problemSign, yes, type Sign } from "./evidence.ts";
import type { ContainerProcess } from "./node-view.ts";
import type { Process } from "./observations.ts";
import type { ViewIndex } from "./view-index.ts";

/** A shorter ID could be in a cgroup's name by chance. */
const SHORTEST_SEARCHABLE_ID = 32;

/** Finds IDs as whole words. An ID may have hyphens in it, so each length that an ID has is tried at each word. */
function idFinder(ids: readonly string[]): (text: string) => string[] {
  const [wanted, lengths] = [new Set(ids), [...new Set(ids.map(({ length }) => length))]];
  return (text) =>
    [...text.matchAll(/[a-zA-Z0-9]+/g)].flatMap(({ index }) =>
      lengths
        .filter((length) => index + length <= text.length && !/[a-zA-Z0-9]/.test(text.charAt(index + length)))
        .map((length) => text.slice(index, index + length))
        .filter((word) => wanted.has(word)),
    );
}

/** The first process in each role, for each of these containers. */
export function findContainerProcesses(processes: readonly Process[], ids: ReadonlySet<string>): ContainerProcess[] {
  const isSearchable = (id: string): boolean => ids.has(id) && id.length >= SHORTEST_SEARCHABLE_ID;
  const idsIn = idFinder([...ids].filter(isSearchable));
  const parents = new Set(processes.map(({ parent }) => parent));
  const found = new Map<string, ContainerProcess>();
  const add = (process: ContainerProcess): void => {
    const key = `${process.role} ${process.containerId}`;
    if (!found.has(key)) found.set(key, process);
  };
  for (const [cgroup, [member]] of Map.groupBy(processes, (process) => process.cgroup)) {
    for (const containerId of idsIn(cgroup)) add({ containerId, pid: member?.pid ?? 0, role: "member" });
  }
  for (const { pid, plugin, shimId = "" } of processes) {
    if (plugin && ids.has(plugin.containerId)) add({ ...plugin, pid, role: "plugin" });
    // A shim can outlive its container, when the runtime was killed while it deleted that.
    if (isSearchable(shimId)) add({ containerId: shimId, pid, role: parents.has(pid) ? "member" : "shim" });
  }
  return [...found.values()];
}

/** `processes` are those of one container. */
export function ownerAmong(processes: readonly ContainerProcess[] = []): Sign {
  const plugin = processes.find(({ role }) => role === "plugin");
  if (plugin) return yes(`a CNI plugin (process ${plugin.pid}) is at work on it`);
  const member = processes.find(({ role }) => role === "member");
  return member ? yes(`process ${member.pid} belongs to its container`) : NO;
}

export function shimAmong(processes: readonly ContainerProcess[] = []): Sign {
  const shim = processes.find(({ role }) => role === "shim");
  return shim ? yes(`process ${shim.pid} belongs to its container`) : NO;
}

export const threadSign = (pid: number | undefined): Sign =>
  pid === undefined ? NO : yes(`process ${pid} is in its netns`);

/** For a netns that has left its path: whether its inode number now belongs to another. `uptime` is its lease's. */
export function isInodeReused(index: ViewIndex, netns: Netns, uptime: number): boolean {
  const { kernelSocket, pid } = index.namespaces.get(netns.inode) ?? {};
  if (netns.kind === "process" && netns.socket !== undefined && kernelSocket !== undefined) {
    return kernelSocket !== netns.socket;
  }
  const holders = index.holders.get(netns.inode) ?? [];
  if (netns.kind === "mount") {
    if (holders.some(({ access }) => access?.ctime === netns.ctime)) return false;
    // Opening /proc/PID/ns/net gives a netns that only threads hold a fresh ctime.
    if (holders.some(({ kind, access }) => access && (kind === "mount" || pid === undefined))) return true;
  }
  const laterLeases = (index.presentIn.get(netns.inode) ?? []).filter(({ record }) => record.uptime > uptime);
  const younger = [index.view.addInHand?.sandbox, ...laterLeases.map(({ record }) => record.sandbox)].map(netnsOf);
  // A process that was running before the lease may have shared its netns all along.
  const leaseTicks = Math.round(uptime * TICKS_PER_SECOND);
  return younger.some((other) => other?.inode === netns.inode && (other.kind === "mount" || other.start >= leaseTicks));
}

export function holderSign({ holders, view }: ViewIndex, inode: number | undefined): Sign {
  const [holder] = holders.get(inode) ?? [];
  return holder ? yes(`its netns left its path, but ${holder.description} holds it`) : problemSign(view.holderProblem);
}
