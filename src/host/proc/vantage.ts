// A command can be run from anywhere, a container included. These checks tell when that is not the node.
import fs from "node:fs";
import { seesEveryProcess } from "../../rules/blind-spot.ts";
import { isSameFile } from "../files.ts";
import { nodeIdentity, readProc, statusOf, wallTimeOf } from "./identity.ts";

const OVERLAY_FS = 0x794c7630;

/** Only root can tell. */
export const isOutsideNodeNetns = (): boolean => isSameFile("/proc/self/ns/net", "/proc/1/ns/net") === false;

/** A container as Docker or Podman starts it: an overlay for a root, or their marker and a network of its own. */
function isInContainer(): boolean {
  const hasMarker = ["/.dockerenv", "/run/.containerenv"].some((marker) => fs.existsSync(marker));
  const hasUplink = /^\S+\t00000000\t/m.test(readProc("self/net/route"));
  return !seesEveryProcess(nodeIdentity()) && ((hasMarker && hasUplink) || fs.statfsSync("/").type === OVERLAY_FS);
}

/**
 * Why this process may not see the sandboxes of a lease while no ADD has shown what the node is.
 * `written` is the lease's wall-clock time, which here can only keep a lease.
 */
export function vantageProblem(root: string, written: number): string | undefined {
  if (isOutsideNodeNetns()) {
    return "this command is not in the network namespace of PID 1, so the node's links cannot be seen";
  }
  if (root !== "/" && isSameFile(root, "/proc/1/root") === false && !seesEveryProcess(nodeIdentity())) {
    return `PID 1 does not run in ${root}, so the node's processes cannot be seen`;
  }
  if (root === "/" && written < wallTimeOf(statusOf(1)?.start ?? 0) && isInContainer()) {
    return "this command runs in a container that is younger than the lease, so the node's processes may be hidden";
  }
  return undefined;
}
