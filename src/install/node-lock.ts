// Makes installs and uninstalls take turns, whether they run on the node or in a pod.
import fs from "node:fs";
import path from "node:path";
import { ErrorCode, Failure } from "../core/errors.ts";
import { PROGRAM } from "../core/versions.ts";
import { bestEffort, isSameFile } from "../host/files.ts";
import { requireTool } from "../host/find-tool.ts";
import { runProgram, TimeLimitFailure } from "../host/tools.ts";
import { entryOf } from "../platform/node-files.ts";

/** Whoever can open a file can lock it, so only root may make or open this one. Any user may write in /run/lock. */
const LOCK_FILE = `/run/${PROGRAM}-install.lock`;
const LOCK_SECONDS = 120;

async function waitForLock(descriptor: number): Promise<void> {
  try {
    await runProgram(requireTool("flock"), ["-x", "3"], { descriptor, seconds: LOCK_SECONDS });
  } catch (error) {
    if (!(error instanceof TimeLimitFailure)) throw error;
    throw new Failure(ErrorCode.tryAgain, `another install or uninstall has held ${LOCK_FILE} for too long`);
  }
}

export async function withNodeLocked<Result>(root: string, action: () => Promise<Result>): Promise<Result> {
  const { O_RDONLY, O_CREAT, O_NOFOLLOW } = fs.constants;
  const file = entryOf(root, LOCK_FILE);
  for (;;) {
    // A disk image under --root may have no /run, and is left without one.
    const madeFolder = fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o755 });
    const descriptor = fs.openSync(file, O_RDONLY | O_CREAT | O_NOFOLLOW, 0o600);
    try {
      await waitForLock(descriptor);
      // Each holder removes the file as it leaves, and a lock on a removed file keeps nobody out.
      if (!isSameFile(file, `/proc/self/fd/${descriptor}`)) continue;
      return await action().finally(() => bestEffort(() => fs.unlinkSync(file)));
    } finally {
      fs.closeSync(descriptor);
      if (madeFolder !== undefined) bestEffort(() => fs.rmdirSync(madeFolder));
    }
  }
}
