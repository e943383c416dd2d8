// The changes of one run: listed for a dry run, or made one after the other.
import fs from "node:fs";
import { unifiedDiff } from "./diff.ts";
import { errnoOf, ErrorCode, Failure, messageOf } from "../core/errors.ts";
import { bestEffort, unlessAbsent } from "../host/files.ts";
import {
  draftOf,
  entryOf,
  linkTargetOf,
  readEditable,
  removeEntry,
  replaceEntry,
  targetOf,
  wakeWatchers,
} from "../platform/node-files.ts";

/** A planned change to one text file. `undefined` stands for a file that is absent. */
export interface Edit {
  readonly path: string;
  readonly before: string | undefined;
  readonly after: string | undefined;
  /** For a conflist that is being switched: its text with host-local. */
  readonly original?: string | undefined;
}

export interface Change {
  readonly action: "create" | "update" | "remove";
  readonly path: string;
  /** Only for config files. */
  readonly diff?: string;
  /** Only for links. */
  readonly target?: string | undefined;
  readonly apply: () => Promise<void> | void;
}

export function actionOf(before: unknown, after: unknown): Change["action"] {
  if (before === undefined) return "create";
  return after === undefined ? "remove" : "update";
}

export function removalOf(root: string, file: string): Change {
  return { action: "remove", path: file, apply: () => removeEntry(entryOf(root, file)) };
}

/** Keeps the file's mode and owner, and a symlink that leads to it. */
export async function applyEdit(root: string, { path: file, before, after }: Edit): Promise<void> {
  const assertUnchanged = (): void => {
    if (readEditable(root, file) !== before) {
      throw new Failure(ErrorCode.tryAgain, "something else has just changed it");
    }
  };
  if (after === undefined) {
    assertUnchanged();
    removeEntry(entryOf(root, file));
    return;
  }
  const target = targetOf(root, file);
  await replaceEntry(target, after, unlessAbsent(() => fs.statSync(target)) ?? { mode: 0o644 }, assertUnchanged);
  if (linkTargetOf(root, file) !== undefined) wakeWatchers(entryOf(root, file));
}

export function editChanges(root: string, edits: readonly Edit[]): Change[] {
  return edits
    .filter(({ before, after }) => before !== after)
    .map((edit) => ({
      action: actionOf(edit.before, edit.after),
      path: edit.path,
      diff: unifiedDiff(edit.path, edit.before, edit.after),
      apply: () => applyEdit(root, edit),
    }));
}

/** A run that was killed may have left some. */
export function clearDrafts(root: string, files: readonly string[]): void {
  for (const file of files) {
    for (const place of [entryOf, targetOf]) bestEffort(() => removeEntry(draftOf(place(root, file))));
  }
}

const ADVICE = new Map([
  ["EACCES", "run it as root"],
  ["EPERM", "run it as root, and see that the file is not immutable"],
  ["EROFS", "make the file system writable"],
  ["ENOSPC", "free some space"],
  ["EDQUOT", "free some space"],
  ["EBUSY", "the file is a mount point, so change it at its source"],
]);

/** `made` holds the changes of this run so far, and grows. */
export async function applyChanges(changes: readonly Change[], made: Change[]): Promise<void> {
  for (const change of changes) {
    try {
      await change.apply();
    } catch (error) {
      const advice = ADVICE.get(errnoOf(error) ?? "");
      const sofar = made.length === 0 ? "" : ` Changed so far: ${made.map(({ path }) => path).join(", ")}.`;
      throw new Failure(
        ErrorCode.io,
        `cannot ${change.action} ${change.path}: ${messageOf(error)}${advice ? `; ${advice}` : ""}.${sofar} ` +
          "Pods start as they did, and it is safe to run this again.",
      );
    }
    made.push(change);
  }
}
