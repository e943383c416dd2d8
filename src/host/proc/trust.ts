// Whose word counts on this node. Anybody can give a process any name, arguments and environment, so every reader
// of those asks here first. Nothing here reads a process's memory, which its owner can make block.
import fs from "node:fs";
import { bestEffort, isSameFile, listFolder, unlessAbsent } from "../files.ts";
import { readProc } from "./identity.ts";

/**
 * - `node`: root's or the caller's, and in no pod or container. Only this may name a program to run or a config to obey.
 * - `privileged`: root's or the caller's, and set apart, but with the node's network or PIDs. What it says is evidence.
 * - `stranger`: another user's, or an ordinary pod's. What it says is not read.
 */
export type Trust = "node" | "privileged" | "stranger";

const SETUID = 0o4000;

export const isTrustedUser = (uid: number): boolean => uid === 0 || uid === process.getuid?.();

export const realUserOf = (pid: number): number => Number(/^Uid:\s+(\d+)/m.exec(readProc(`${pid}/status`))?.[1]);

const sharesNamespace = (task: number | string, type: string): boolean =>
  unlessAbsent(() => fs.readlinkSync(`/proc/${task}/ns/${type}`)) ===
  unlessAbsent(() => fs.readlinkSync(`/proc/self/ns/${type}`));

/** Outside a pod any thread will do, since a runtime lends its threads to new namespaces for a moment. */
export function sharesNetwork(pid: number): boolean {
  if (sharesNamespace(pid, "net")) return true;
  const threads = sharesNamespace(pid, "pid") ? listFolder(`/proc/${pid}/task`) : [];
  return threads.some((tid) => sharesNamespace(`${pid}/task/${tid}`, "net"));
}

/** sudo and passwd make root their real user, and keep the name and the arguments that their user chose. */
const isSetuid = (pid: number): boolean =>
  ((bestEffort(() => fs.statSync(`/proc/${pid}/exe`))?.mode ?? 0) & SETUID) > 0;

/** A container has a root folder of its own. A mount namespace alone proves nothing: systemd gives those to services. */
const hasNodesRoot = (pid: number): boolean =>
  ["self", "1"].some((known) => isSameFile(`/proc/${pid}/root`, `/proc/${known}/root`));

/** Throws when the process cannot be read. */
export function trustOf(pid: number): Trust {
  if (!isTrustedUser(realUserOf(pid)) || !sharesNamespace(pid, "user")) return "stranger";
  const [hasNetwork, hasPids] = [sharesNetwork(pid), sharesNamespace(pid, "pid")];
  if ((!hasNetwork && !hasPids) || isSetuid(pid)) return "stranger";
  return hasNetwork && hasPids && hasNodesRoot(pid) ? "node" : "privileged";
}
