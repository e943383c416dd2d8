// Knowing the lease directory again. `rm -rf` is the folk remedy for a full range, and inode numbers are reused,
// so we keep a hard link to the directory's `lock` file.
import fs from "node:fs";
import type { SweepNote } from "../core/sweep-note.ts";
import { unlessAbsent } from "../host/files.ts";
import { linkOrExplain } from "./changes.ts";
import { openHostLocalLock } from "./lock/host-local-lock.ts";
import { inodeOf } from "./lease-files.ts";
import type { StorePaths } from "./paths.ts";

function isKnownDirectory(paths: StorePaths): boolean {
  const anchor = inodeOf(paths.anchor);
  return anchor !== undefined && anchor === inodeOf(paths.hostLocalLock);
}

/** Until the inventory is done, no address is known to be free. `note` is the last sweep's, of any boot. */
export const lacksInventory = (paths: StorePaths, note: SweepNote | undefined): boolean =>
  !note || !isKnownDirectory(paths);

/** Before the inventory looks. If the directory is deleted again meanwhile, it stays unknown. */
export function beginAnchoring(paths: StorePaths): void {
  fs.closeSync(openHostLocalLock(paths));
  unlessAbsent(() => fs.unlinkSync(`${paths.anchor}.next`));
  linkOrExplain(paths.hostLocalLock, `${paths.anchor}.next`);
}

/** After the inventory's result is on disk. */
export function finishAnchoring(paths: StorePaths): void {
  // A rename between two names of one file would do nothing.
  unlessAbsent(() => fs.unlinkSync(paths.anchor));
  fs.renameSync(`${paths.anchor}.next`, paths.anchor);
}
