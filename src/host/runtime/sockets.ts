// Finds the sockets on which a process may serve CRI.
import fs from "node:fs";
import path from "node:path";
import { criCandidates } from "../../rules/runtime.ts";
import { bestEffort, listFolder, underRoot } from "../files.ts";
import { isInUserNamespace, readProc } from "../proc/identity.ts";
import { parseListeningSockets } from "../proc/parsers.ts";
import { isTrustedUser } from "../proc/trust.ts";

export function socketAt(root: string, socket: string): fs.Stats | undefined {
  const stats = bestEffort(() => fs.statSync(underRoot(root, socket)));
  return stats?.isSocket() ? stats : undefined;
}

const WRITABLE_BY_ALL = 0o002;

/** Whether no other user can have made the entry, or any folder or link on the way to it. Root may give its socket away. */
function isPlacedByRoot(root: string, entry: string): boolean {
  // In a user namespace, root's folders and other users' all show as nobody's.
  if (entry === "/" || isInUserNamespace()) return true;
  const parent = path.dirname(entry);
  const isRoots = bestEffort(() => {
    const folder = underRoot(root, parent);
    const stats = fs.lstatSync(path.join(folder, path.basename(entry)));
    return isTrustedUser(stats.uid) || (stats.isSocket() && !(fs.statSync(folder).mode & WRITABLE_BY_ALL));
  });
  return isRoots === true && isPlacedByRoot(root, parent);
}

/** One name for each socket: /var/run is a link to /run. */
export const canonicalSocket = (socket: string): string => path.normalize(socket).replace(/^\/var\/run\//, "/run/");

/** Where the process may serve CRI, the likeliest first. A socket that only its own mounts lead to is not the node's. */
export function criSocketsOf(root: string, pid: number): string[] {
  const descriptors = bestEffort(() => listFolder(`/proc/${pid}/fd`)) ?? [];
  const held = new Set(descriptors.map((fd) => bestEffort(() => fs.readlinkSync(`/proc/${pid}/fd/${fd}`))));
  if (![...held].some((target) => target?.startsWith("socket:"))) return [];
  const listening = parseListeningSockets(bestEffort(() => readProc(`${pid}/net/unix`)) ?? "");
  const isTheNodes = (socket: string): boolean => {
    const [ours, theirs] = [socketAt(root, socket), socketAt(`/proc/${pid}/root`, socket)];
    return ours !== undefined && ours.ino === theirs?.ino && ours.dev === theirs.dev;
  };
  const own = listening.filter(([inode]) => held.has(`socket:[${inode}]`)).map(([, socket]) => socket);
  return criCandidates([...new Set(own)].filter((socket) => isPlacedByRoot(root, socket)))
    .filter(isTheNodes)
    .map(canonicalSocket);
}
