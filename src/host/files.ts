import fs from "node:fs";
import path from "node:path";
import { errnoOf, ErrorCode, Failure } from "../core/errors.ts";
import { Limit } from "../core/limits.ts";

/** The file, or the process behind a /proc file, does not exist. Any other error means "could not see". */
export function isAbsence(error: unknown): boolean {
  const errno = errnoOf(error);
  return errno === "ENOENT" || errno === "ESRCH" || errno === "ENOTDIR";
}

export function unlessAbsent<Value>(action: () => Value): Value | undefined {
  try {
    return action();
  } catch (error) {
    if (isAbsence(error)) return undefined;
    throw error;
  }
}

/** For tidying and bookkeeping, whose failure must not fail the call. A programming error is let through. */
export function bestEffort<Value>(action: () => Value): Value | undefined {
  try {
    return action();
  } catch (error) {
    // Node's own TypeErrors have a code. They come of bad input, such as a NUL in a path.
    if ((error instanceof TypeError || error instanceof ReferenceError) && errnoOf(error) === undefined) throw error;
    return undefined;
  }
}

export const listFolder = (folder: string): string[] => unlessAbsent(() => fs.readdirSync(folder)) ?? [];

/** Undefined when either cannot be seen. */
export function isSameFile(one: string, other: string): boolean | undefined {
  return bestEffort(() => {
    const [first, second] = [fs.statSync(one), fs.statSync(other)];
    return first.dev === second.dev && first.ino === second.ino;
  });
}

/** Node's own recursive mkdir reports a read-only or full disk as ENOENT. */
export function makeFolders(folder: string, mode: number): void {
  try {
    fs.mkdirSync(folder, mode);
  } catch (error) {
    if (errnoOf(error) === "EEXIST") return;
    if (errnoOf(error) !== "ENOENT") throw error;
    makeFolders(path.dirname(folder), mode);
    fs.mkdirSync(folder, { recursive: true, mode });
  }
}

export interface FileRead {
  readonly text: string;
  readonly stats: fs.BigIntStats;
}

/** Refuses what could block or never end: a FIFO, a huge file. A device such as /dev/null reads as empty. */
export function readBounded(file: string, limit: number = Limit.fileBytes): FileRead {
  const descriptor = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  try {
    const stats = fs.fstatSync(descriptor, { bigint: true });
    if (stats.isCharacterDevice()) return { text: "", stats };
    if (!stats.isFile()) throw new Failure(ErrorCode.io, `${file} is not a regular file`);
    if (stats.size > limit) throw new Failure(ErrorCode.io, `${file} is larger than ${limit} bytes`);
    return { text: fs.readFileSync(descriptor, "utf8"), stats };
  } finally {
    fs.closeSync(descriptor);
  }
}

const MOST_SYMLINKS = 40;

/** Where a path of the node is when its file system is mounted at `root`. Symlinks stay inside `root`. */
export function underRoot(root: string, nodePath: string): string {
  if (root === "/") return nodePath;
  const pending = nodePath.split("/");
  let resolved = "/";
  let followed = 0;
  for (let name = pending.shift(); name !== undefined; name = pending.shift()) {
    const next = path.join(resolved, name);
    // The links in /proc are not paths, and the node's processes are in our own /proc.
    if (next === "/proc") return path.join(next, ...pending);
    const target = followed < MOST_SYMLINKS ? bestEffort(() => fs.readlinkSync(path.join(root, next))) : undefined;
    if (target === undefined) {
      resolved = next;
      continue;
    }
    followed++;
    if (path.isAbsolute(target)) resolved = "/";
    pending.unshift(...target.split("/"));
  }
  return path.join(root, resolved);
}
