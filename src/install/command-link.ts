// The symbolic link that puts the command on the PATH.
import fs from "node:fs";
import path from "node:path";
import { errnoOf, messageOf } from "../core/errors.ts";
import { PROGRAM } from "../core/versions.ts";
import { entryOf, hasEntry, linkTargetOf, replaceLink, targetOf } from "../platform/node-files.ts";
import { actionOf, type Change } from "./changes.ts";

export const COMMAND_LINK = `/usr/local/bin/${PROGRAM}`;

export function commandLinkChanges(root: string, target: string): Change[] {
  const before = linkTargetOf(root, COMMAND_LINK);
  if (before === target) return [];
  const apply = (): void => replaceLink(entryOf(root, COMMAND_LINK), target);
  return [{ action: actionOf(before, target), path: COMMAND_LINK, target, apply }];
}

/** Anything else of that name is the operator's, or npm's. */
export function isOurCommandLink(root: string, executables: readonly string[]): boolean {
  const target = linkTargetOf(root, COMMAND_LINK);
  if (target === undefined) return false;
  const placeOf = (file: string): string => path.join(targetOf(root, path.dirname(file)), path.basename(file));
  return executables.map(placeOf).includes(placeOf(path.resolve(path.dirname(COMMAND_LINK), target)));
}

/** Also for a folder that is still to be made. */
function isReadOnly(root: string, folder: string): boolean {
  try {
    fs.accessSync(targetOf(root, folder), fs.constants.W_OK);
    return false;
  } catch (error) {
    return errnoOf(error) === "ENOENT" ? isReadOnly(root, path.dirname(folder)) : errnoOf(error) === "EROFS";
  }
}

/** Why the link cannot be made. `known` are all the places where this program has been installed. */
export function obstacleToCommandLink(root: string, known: readonly string[]): string | undefined {
  try {
    if (hasEntry(root, COMMAND_LINK) && !isOurCommandLink(root, known)) {
      return `${COMMAND_LINK} is not install's link, and may be another version`;
    }
    const isMissing = !hasEntry(root, COMMAND_LINK);
    const folder = path.dirname(COMMAND_LINK);
    return isMissing && isReadOnly(root, folder) ? `${folder} is read-only` : undefined;
  } catch (error) {
    return messageOf(error);
  }
}
