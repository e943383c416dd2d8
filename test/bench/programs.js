// The two large programs that the benchmark compares.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { EXECUTABLE } from "../testbed/disk.js";
import { PROJECT } from "../testbed/parts.js";

/** A copy, because the pages of the Node that runs the benchmark cannot be dropped. */
export const NODE_COPY = path.join(PROJECT, ".cache/bench/node");

/**
 * Has both read from disk again, as after a boot. A file that was just written may sit in the page cache as huge
 * pages, and then starts a tenth quicker.
 */
export function preparePrograms() {
  fs.cpSync(process.execPath, NODE_COPY);
  for (const program of [NODE_COPY, EXECUTABLE]) {
    execFileSync("sync", [program]);
    execFileSync("dd", [`if=${program}`, "iflag=nocache", "count=0", "status=none"]);
  }
}
