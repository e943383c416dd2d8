// Where the programs that reclaiming needs are.
import fs from "node:fs";
import path from "node:path";
import { ToolFailure } from "../core/errors.ts";
import { bestEffort } from "./files.ts";
import { ownPortableBuild } from "./portable.ts";

export const REQUIRED_TOOLS = ["flock", "nsenter", "ip", "umount"] as const;

export const SYSTEM_FOLDERS = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/** Runtimes give plugins a short PATH, or none. */
export function searchPath(): string[] {
  const folders = (process.env.PATH ?? "").split(":").filter((folder) => path.isAbsolute(folder));
  return [...new Set([...folders, ...SYSTEM_FOLDERS])];
}

export function isExecutable(file: string): boolean {
  const stats = bestEffort(() => fs.statSync(file));
  return stats !== undefined && stats.isFile() && (stats.mode & 0o111) !== 0;
}

/** BusyBox's flock and umount will do, but its ip cannot print JSON. */
export const isFitTool = (name: string, file: string): boolean =>
  isExecutable(file) && (name !== "ip" || path.basename(fs.realpathSync(file)) !== "busybox");

const passedOver = new Set<string>();

/** For a tool that turns out too old. Returns false, and changes nothing, when there is no other. */
export function passOver(name: string, file: string): boolean {
  passedOver.add(file);
  if (findTool(name) !== undefined) return true;
  passedOver.delete(file);
  return false;
}

/** The portable form's own tools come first, because a node that needs it has none, or only BusyBox's. */
export function findTool(name: string): string | undefined {
  const build = ownPortableBuild();
  return [...(build === undefined ? [] : [path.join(build, "bin")]), ...searchPath()]
    .map((folder) => path.join(folder, name))
    .find((file) => !passedOver.has(file) && isFitTool(name, file));
}

export function requireTool(name: string): string {
  const program = findTool(name);
  if (program === undefined) throw new ToolFailure(`the program ${name} is not installed`);
  return program;
}
