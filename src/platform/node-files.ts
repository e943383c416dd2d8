// Changes to the node's own files. Each happens whole or not at all, and is on the disk before the next begins.
import fs from "node:fs";
import path from "node:path";
import { assertUtf8, failureAt, linesOf } from "./formats/edited-file.ts";
import { PROGRAM } from "../core/versions.ts";
import { readNodeFile } from "./conflists.ts";
import { bestEffort, underRoot, unlessAbsent } from "../host/files.ts";

export const existsOnNode = (root: string, file: string): boolean =>
  unlessAbsent(() => fs.statSync(underRoot(root, file))) !== undefined;

/** The directory entry itself, even when it is a symlink. */
export const entryOf = (root: string, file: string): string =>
  path.join(underRoot(root, path.dirname(file)), path.basename(file));

export const hasEntry = (root: string, file: string): boolean =>
  unlessAbsent(() => fs.lstatSync(entryOf(root, file))) !== undefined;

export const targetOf = (root: string, file: string): string =>
  unlessAbsent(() => fs.realpathSync(underRoot(root, file))) ?? entryOf(root, file);

/** What a symlink says, and undefined for anything else. */
export const linkTargetOf = (root: string, file: string): string | undefined =>
  bestEffort(() => fs.readlinkSync(entryOf(root, file)));

/** No runtime takes this name for a config, nor k3s for a drop-in. */
export const draftOf = (file: string): string =>
  path.join(path.dirname(file), `.${path.basename(file)}.${PROGRAM}-draft`);

/** Refuses bytes that would not survive being written back. */
export function readEditable(root: string, file: string): string | undefined {
  const text = unlessAbsent(() => readNodeFile(root, file));
  if (text === undefined) return undefined;
  assertUtf8(file, text);
  const line = linesOf(text).findIndex((each) => each.includes("\uFFFD"));
  if (line >= 0) throw failureAt(file, line + 1, "it is not UTF-8; save it as UTF-8");
  return text;
}

function syncFolderOf(file: string): void {
  const descriptor = fs.openSync(path.dirname(file), "r");
  try {
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

export function removeEntry(entry: string): void {
  if (!unlessAbsent(() => fs.lstatSync(entry))) return;
  fs.unlinkSync(entry);
  syncFolderOf(entry);
}

export function renameEntry(from: string, to: string): void {
  fs.renameSync(from, to);
  syncFolderOf(to);
}

export interface Ownership {
  readonly mode: number;
  readonly uid?: number;
  readonly gid?: number;
}

function writeDraft(draft: string, content: string | Buffer, { mode, uid, gid }: Ownership): void {
  const descriptor = fs.openSync(draft, "wx", 0o600);
  try {
    fs.writeFileSync(descriptor, content);
    if (uid !== undefined && gid !== undefined) fs.fchownSync(descriptor, uid, gid);
    fs.fchmodSync(descriptor, mode & 0o7777);
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** `approve` runs when the draft is complete, and stops the change by throwing. */
export async function replaceEntry(
  entry: string,
  content: string | Buffer,
  ownership: Ownership,
  approve: () => Promise<void> | void,
): Promise<void> {
  const draft = draftOf(entry);
  try {
    fs.mkdirSync(path.dirname(entry), { recursive: true, mode: 0o755 });
    removeEntry(draft);
    writeDraft(draft, content, ownership);
    await approve();
    fs.renameSync(draft, entry);
  } catch (error) {
    bestEffort(() => fs.unlinkSync(draft));
    throw error;
  }
  syncFolderOf(entry);
}

export function replaceLink(entry: string, target: string): void {
  const draft = draftOf(entry);
  fs.mkdirSync(path.dirname(entry), { recursive: true, mode: 0o755 });
  removeEntry(draft);
  fs.symlinkSync(target, draft);
  try {
    fs.renameSync(draft, entry);
  } catch (error) {
    bestEffort(() => fs.unlinkSync(draft));
    throw error;
  }
  syncFolderOf(entry);
}

/** A runtime watches its config folder, and does not see a change behind a symlink there. */
export function wakeWatchers(entry: string): void {
  fs.writeFileSync(draftOf(entry), "\n", { flag: "wx" });
  fs.unlinkSync(draftOf(entry));
}

export function hasContent(entry: string, bytes: Buffer): boolean {
  const stats = unlessAbsent(() => fs.lstatSync(entry));
  const isRunnable = stats?.isFile() === true && (stats.mode & 0o100) !== 0;
  return isRunnable && stats.size === bytes.length && fs.readFileSync(entry).equals(bytes);
}

/** The folder and those above it, as far as they do not exist. */
export const missingFolders = (root: string, folder: string): string[] =>
  existsOnNode(root, folder) ? [] : [folder, ...missingFolders(root, path.dirname(folder))];
