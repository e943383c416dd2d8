// Finds the node's CRI sockets, and asks one which sandboxes it has.
import fs from "node:fs";
import path from "node:path";
import { messageOf } from "../../core/errors.ts";
import type { ProcessIdentity } from "../../core/lease.ts";
import { criCandidates, isOtherProtocol } from "../../rules/runtime.ts";
import { bestEffort, listFolder, underRoot } from "../files.ts";
import { CRI_SOCKETS } from "../known-paths.ts";
import { isInUserNamespace, readProc, wallTimeOf } from "../proc/identity.ts";
import { parseListeningSockets } from "../proc/parsers.ts";
import { isTrustedUser } from "../proc/trust.ts";
import type { IsOver } from "../tools.ts";
import { listPodSandboxes, type CriReply } from "./cri.ts";

function socketAt(root: string, socket: string): fs.Stats | undefined {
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

/** The usual CRI sockets that exist here. A stopped CRI-O removes its socket, and leaves the folder. */
export function usualCriSockets(root: string): string[] {
  return CRI_SOCKETS.filter((socket) =>
    socket.endsWith("/crio.sock") ? fs.existsSync(underRoot(root, path.dirname(socket))) : socketAt(root, socket),
  );
}

const LONGEST_SOCKET_PATH = 107;
const O_PATH = 0o10000000;

async function list(file: string, isOver: IsOver): Promise<CriReply> {
  if (Buffer.byteLength(file) <= LONGEST_SOCKET_PATH) return listPodSandboxes(file, isOver);
  const descriptor = fs.openSync(file, O_PATH);
  return listPodSandboxes(`/proc/self/fd/${descriptor}`, isOver).finally(() => fs.closeSync(descriptor));
}

export type SocketReply = CriReply & { readonly runningSince: number };

export async function askSocket(
  root: string,
  socket: string,
  server: ProcessIdentity | undefined,
  isOver: IsOver,
): Promise<SocketReply> {
  // A clock step in one direction spoils one of these two times, and the earlier is always the safer.
  const runningSince = Math.min(socketAt(root, socket)?.ctimeMs ?? 0, server ? wallTimeOf(server.start) : Infinity);
  const file = underRoot(root, socket);
  if ([socket, bestEffort(() => fs.realpathSync(file)) ?? ""].some(isOtherProtocol)) {
    return { kind: "other", problem: "it is known to speak something other than CRI", runningSince };
  }
  const reply = await list(file, isOver).catch((error: unknown): CriReply => ({
    kind: "silent",
    problem: messageOf(error),
  }));
  return { ...reply, runningSince };
}
