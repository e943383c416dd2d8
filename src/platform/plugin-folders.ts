// What is in the folders from which a runtime takes its plugins.
import fs from "node:fs";
import path from "node:path";
import { PROGRAM } from "../core/versions.ts";
import { underRoot, unlessAbsent } from "../host/files.ts";
import { isExecutable } from "../host/find-tool.ts";
import { hasEntry, targetOf } from "./node-files.ts";

export const HOST_LOCAL = "host-local";

/** A folder that holds only this program, as host-local. An operator puts it first in the runtime's search path. */
export const OWN_PLUGIN_FOLDER = `/opt/${PROGRAM}`;

/** A symlink counts: microk8s's lead into its snap, which a pod may not see. */
export const hasPlugin = (root: string, folder: string, name: string): boolean =>
  hasEntry(root, path.join(folder, name));

/** As for libcni, a name with a slash is no plugin: it could lead out of the folders. */
export function findProgram(root: string, folders: readonly string[], name: string): string | undefined {
  if (name.includes("/")) return undefined;
  return folders.map((folder) => path.join(folder, name)).find((file) => isExecutable(underRoot(root, file)));
}

const CHUNK_BYTES = 2 ** 20;

/** Whether the file is any release of this program, even one that does not run. Its name is near the end. */
export function isThisProgram(root: string, file: string): boolean {
  const target = underRoot(root, file);
  const stats = unlessAbsent(() => fs.statSync(target));
  if (!stats?.isFile()) return false;
  const descriptor = fs.openSync(target, "r");
  try {
    const chunk = Buffer.alloc(CHUNK_BYTES + PROGRAM.length);
    for (let end = stats.size; end > 0; end -= CHUNK_BYTES) {
      const length = fs.readSync(descriptor, chunk, { position: Math.max(0, end - CHUNK_BYTES) });
      if (chunk.subarray(0, length).includes(PROGRAM)) return true;
    }
    return false;
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Whether a runtime that searches these folders for host-local gets this program. */
export function isOursAsHostLocal(root: string, folders: readonly string[]): boolean {
  const file = findProgram(root, folders, HOST_LOCAL);
  return file !== undefined && isThisProgram(root, file);
}

/** Without those that are a link to another. */
export function distinctFolders(root: string, folders: readonly string[]): string[] {
  const targets = folders.map((folder) => targetOf(root, folder));
  return folders.filter((_, index) => targets.indexOf(targets[index] ?? "") === index);
}
