// What CNI_NETNS names, and whether it is still there.
import fs from "node:fs";
import path from "node:path";
import { messageOf } from "../../core/errors.ts";
import { netnsOf, type Sandbox } from "../../core/lease.ts";
import { NO, unseen, type Sign } from "../../rules/evidence.ts";
import { bestEffort, isAbsence, underRoot, unlessAbsent } from "../files.ts";
import { isRunning, kernelSocketOf, ownNetns, statusOf } from "../proc/identity.ts";

/** Under any mount of procfs: an agent in a container may have the node's at /host/proc. */
const PROCESS_NETNS = /^(.*?)\/(\d+)\/(?:task\/(\d+)\/)?ns\/net$/;
const PRESENT: Sign = { seen: "yes", detail: "it is at its path" };

/** `ln -s /proc/PID/ns/net /run/netns/NAME` is a common way to name a container's netns. */
function processBehind(root: string, nodePath: string): { proc: string; pid: number } | undefined {
  const [, proc, pid, tid = pid] = PROCESS_NETNS.exec(nodePath) ?? [];
  if (proc !== undefined) return { proc, pid: Number(tid) };
  const file = path.join(underRoot(root, path.dirname(nodePath)), path.basename(nodePath));
  if (!fs.lstatSync(file).isSymbolicLink()) return undefined;
  const target = fs.readlinkSync(file);
  return target.startsWith("net:[") ? undefined : processBehind(root, path.resolve(path.dirname(nodePath), target));
}

/** Throws when the path cannot be looked at. */
export function identifySandbox(root: string, given: string): Sandbox {
  const nodePath = path.resolve(given);
  const found = unlessAbsent((): Sandbox | undefined => {
    const stats = fs.statSync(underRoot(root, nodePath));
    if (stats.dev !== ownNetns().dev) return { kind: stats.isFile() ? "file" : "vm", path: nodePath };
    const behind = processBehind(root, nodePath);
    if (!behind) return { kind: "mount", path: nodePath, inode: stats.ino, ctime: stats.ctimeMs };
    const { pid } = behind;
    const proc = behind.proc === "/proc" ? undefined : behind.proc;
    const start = statusOf(pid, underRoot(root, behind.proc))?.start;
    const socket = kernelSocketOf(`${underRoot(root, behind.proc)}/${pid}`);
    return start === undefined
      ? undefined
      : { kind: "process", path: nodePath, inode: stats.ino, pid, start, socket, proc };
  });
  return found ?? { kind: "missing", path: nodePath };
}

/** For an ADD, which must not fail over its netns: host-local never looks at it. */
export function identifyForAdd(root: string, given: string, isCri: boolean): Sandbox {
  const sandbox = bestEffort(() => identifySandbox(root, given));
  return sandbox && (sandbox.kind !== "missing" || isCri) ? sandbox : { kind: "vm", path: given };
}

const QUIETLY = { throwIfNoEntry: false } as const;

export function isPresent(root: string, sandbox: Sandbox): Sign {
  if (sandbox.kind === "vm") return NO;
  try {
    const stats = fs.statSync(underRoot(root, sandbox.path), QUIETLY);
    if (!stats) return NO;
    if (sandbox.kind === "mount") {
      if (stats.ino !== sandbox.inode) return NO;
      // Only a mount keeps a netns's ctime steady. Older records name a process's netns as a mount too.
      return stats.ctimeMs === sandbox.ctime || processBehind(root, sandbox.path) ? PRESENT : NO;
    }
    if (sandbox.kind === "process") {
      const proc = underRoot(root, sandbox.proc ?? "/proc");
      return stats.ino === sandbox.inode && isRunning(sandbox.pid, sandbox.start, proc) ? PRESENT : NO;
    }
    if (sandbox.kind === "file") return PRESENT;
    const isNetns = netnsOf(identifySandbox(root, sandbox.path)) !== undefined;
    return isNetns ? unseen(`there is a netns at ${sandbox.path}, which its ADD could not see`) : NO;
  } catch (error) {
    return isAbsence(error) ? NO : unseen(`its netns cannot be looked at: ${messageOf(error)}`);
  }
}

export const inodeAt = (netnsPath: string): number | undefined => bestEffort(() => fs.statSync(netnsPath))?.ino;
