// Where this process runs. A command or a plugin can be run from anywhere, a container included.
import fs from "node:fs";
import type { Place } from "../../rules/observations.ts";
import { seesEveryProcess } from "../../rules/visibility.ts";
import { bestEffort, isSameFile } from "../files.ts";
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

function whyNotOnNode(root: string): string | undefined {
  if (isOutsideNodeNetns()) {
    return "this command is not in the network namespace of PID 1, so the node's links cannot be seen";
  }
  if (root !== "/" && isSameFile(root, "/proc/1/root") === false && !seesEveryProcess(nodeIdentity())) {
    return `PID 1 does not run in ${root}, so the node's processes cannot be seen`;
  }
  return undefined;
}

export function findPlace(root: string): Place {
  const startedAt = wallTimeOf(bestEffort(() => statusOf(1))?.start ?? 0);
  return { problem: whyNotOnNode(root), isContainer: root === "/" && isInContainer(), startedAt };
}
