// Asks a CRI socket which sandboxes it has.
import fs from "node:fs";
import path from "node:path";
import { messageOf } from "../../core/errors.ts";
import type { ProcessIdentity } from "../../core/lease.ts";
import { isOtherProtocol } from "../../rules/runtime.ts";
import { bestEffort, underRoot } from "../files.ts";
import { CRI_SOCKETS } from "../known-paths.ts";
import { wallTimeOf } from "../proc/identity.ts";
import { listPodSandboxes, type CriReply } from "./cri.ts";
import { socketAt } from "./sockets.ts";

/** The usual CRI sockets that exist here. A stopped CRI-O removes its socket, and leaves the folder. */
export function usualCriSockets(root: string): string[] {
  return CRI_SOCKETS.filter((socket) =>
    socket.endsWith("/crio.sock") ? fs.existsSync(underRoot(root, path.dirname(socket))) : socketAt(root, socket),
  );
}

const LONGEST_SOCKET_PATH = 107;
const O_PATH = 0o10000000;

async function list(file: string): Promise<CriReply> {
  if (Buffer.byteLength(file) <= LONGEST_SOCKET_PATH) return listPodSandboxes(file);
  const descriptor = fs.openSync(file, O_PATH);
  return listPodSandboxes(`/proc/self/fd/${descriptor}`).finally(() => fs.closeSync(descriptor));
}

export type SocketReply = CriReply & { readonly runningSince: number };

export async function askSocket(
  root: string,
  socket: string,
  server: ProcessIdentity | undefined,
): Promise<SocketReply> {
  // A clock step in one direction spoils one of these two times, and the earlier is always the safer.
  const runningSince = Math.min(socketAt(root, socket)?.ctimeMs ?? 0, server ? wallTimeOf(server.start) : Infinity);
  const file = underRoot(root, socket);
  if ([socket, bestEffort(() => fs.realpathSync(file)) ?? ""].some(isOtherProtocol)) {
    return { kind: "other", problem: "it is known to speak something other than CRI", runningSince };
  }
  const reply = await list(file).catch((error: unknown): CriReply => ({
    kind: "silent",
    problem: messageOf(error),
  }));
  return { ...reply, runningSince };
}
