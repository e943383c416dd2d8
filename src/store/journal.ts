// The records file: a header, then lines of `KEY CHECKSUM JSON`. The last line for a key counts.
import fs from "node:fs";
import { ErrorCode, Failure } from "../core/errors.ts";
import { Limit } from "../core/limits.ts";
import { parseJson, unicodeEscape } from "../core/text.ts";
import { readBounded, unlessAbsent } from "../host/files.ts";
import { appendLines, replaceFile } from "./disk.ts";
import type { Lock } from "./lock/lock.ts";

export const FORMAT_VERSION = 1;

const HEADER = "host-local-gc records ";
const CHECKSUM_LENGTH = 8;
const DELETED = "null";
const TOLERATED_WASTE_BYTES = 32 * 1024;

/** FNV-1a. A flipped digit in a boot ID would otherwise read as a reboot. */
export function checksum(key: string, json: string): string {
  const text = key + json;
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return (hash >>> 0).toString(16).padStart(CHECKSUM_LENGTH, "0");
}

/** In ASCII a length is a size in bytes, and the file decodes fastest. */
function toAsciiJson(value: object): string {
  return JSON.stringify(value).replace(/[^ -~]/g, unicodeEscape);
}

const jsonOf = (key: string, line: string): string => line.slice(key.length + CHECKSUM_LENGTH + 2);

function assertKnownFormat(file: string, text: string): void {
  const version = text.startsWith(HEADER) ? parseInt(text.slice(HEADER.length, HEADER.length + 10)) : 0;
  if (!(version > FORMAT_VERSION)) return;
  throw new Failure(
    ErrorCode.newerStore,
    `${file} has format ${version}, and this host-local-gc knows formats up to ${FORMAT_VERSION}; ` +
      "install the newer release again, or move that folder away",
  );
}

/** Reads the header alone. False when there are no records; throws when they are of a newer format. */
export function checkFormat(file: string): boolean {
  // A FIFO in its place must not block the call.
  const descriptor = unlessAbsent(() => fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK));
  if (descriptor === undefined) return false;
  try {
    if (!fs.fstatSync(descriptor).isFile()) throw new Failure(ErrorCode.io, `${file} is not a regular file`);
    const buffer = Buffer.allocUnsafe(64);
    assertKnownFormat(file, buffer.toString("latin1", 0, fs.readSync(descriptor, buffer)));
    return true;
  } finally {
    fs.closeSync(descriptor);
  }
}

const readRecords = (file: string): string => unlessAbsent(() => readBounded(file, Limit.storeFileBytes))?.text ?? "";

/** Lines are split on opening, and parsed only when asked for: most calls need few of them. */
export class Journal {
  private readonly file: string;
  private readonly lines = new Map<string, string>();
  private size: number;
  private hasHeader: boolean;
  private pending = "";

  constructor(file: string, text = readRecords(file)) {
    assertKnownFormat(file, text);
    this.file = file;
    this.size = text.length;
    this.hasHeader = text.startsWith(`${HEADER}${FORMAT_VERSION}\n`);
    const lines = text.split("\n");
    for (let index = this.hasHeader ? 1 : 0; index < lines.length; index++) {
      const line = lines[index] ?? "";
      const key = line.substring(0, line.indexOf(" "));
      if (line.endsWith(DELETED)) this.lines.delete(key);
      else if (key !== "") this.lines.set(key, line);
    }
  }

  has(key: string): boolean {
    return this.lines.has(key);
  }

  keys(): string[] {
    return [...this.lines.keys()];
  }

  keysMentioning(text: string): string[] {
    const keys: string[] = [];
    this.lines.forEach((line, key) => line.includes(text) && keys.push(key));
    return keys;
  }

  /** Undefined when the line is missing, torn or corrupt. */
  get(key: string): unknown {
    const line = this.lines.get(key) ?? "";
    const json = jsonOf(key, line);
    return line.startsWith(checksum(key, json), key.length + 1) ? parseJson(json) : undefined;
  }

  /** Skips the checksum. Only for deciding whether a closer look is needed. */
  peek(key: string): unknown {
    return parseJson(jsonOf(key, this.lines.get(key) ?? ""));
  }

  /** Takes effect on disk at the next `flush`. */
  set(key: string, value: object): void {
    const json = toAsciiJson(value);
    const line = `${key} ${checksum(key, json)} ${json}`;
    if (this.lines.get(key) === line) return;
    this.lines.set(key, line);
    this.pending += `${line}\n`;
  }

  delete(key: string): void {
    if (this.lines.delete(key)) this.pending += `${key} ${checksum(key, DELETED)} ${DELETED}\n`;
  }

  flush(lock: Lock): void {
    if (this.pending === "") return;
    if (this.hasHeader) {
      lock.assertHeld();
      this.size = appendLines(this.file, this.pending);
      this.pending = "";
    } else {
      this.rewrite(lock);
    }
  }

  compactIfWasteful(lock: Lock): void {
    let liveSize = 0;
    this.lines.forEach((line) => (liveSize += line.length + 1));
    if (this.size > liveSize * 1.25 + TOLERATED_WASTE_BYTES) this.rewrite(lock);
  }

  private rewrite(lock: Lock): void {
    const text = [`${HEADER}${FORMAT_VERSION}`, ...this.lines.values(), ""].join("\n");
    // Only an unwatched lease's record has to outlive a power cut.
    replaceFile(lock, this.file, text, { isDurable: text.includes('"kind":"vm"') });
    [this.size, this.hasHeader, this.pending] = [text.length, true, ""];
  }
}
