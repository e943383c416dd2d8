// What the store reaches without the host: the disk and flock(1). In the plugin's copy, the store imports them from here.
import realFs from "node:fs";
import { ToolFailure } from "../../../../src/core/errors.ts";
import { TimeLimitFailure, type RunOptions } from "../../../../src/host/tools.ts";
import { sleep } from "./clock.ts";
import { assertAlive, currentProcess, takeStep } from "./processes.ts";
import { useTool } from "./tools.ts";

export { TimeLimitFailure };

/** A call that spins would never give the test's time limit a turn. */
const MOST_OPENS = 10_000;
const POLL_SECONDS = 0.1;

export async function runTool(_flock: string, args: readonly string[], options: RunOptions): Promise<string> {
  const { descriptor = 0, seconds = 10 } = options;
  const process = currentProcess();
  if (!process) return "";
  const { world, pid } = process;
  await useTool(world, ["flock"], seconds);
  const inode = realFs.fstatSync(descriptor).ino;
  for (let waited = 0; world.flock?.inode === inode; waited += POLL_SECONDS) {
    if (args.includes("-n")) throw new ToolFailure("flock failed", { status: 1, stderr: "" });
    if (waited > seconds) throw new TimeLimitFailure("flock did not finish");
    await sleep(POLL_SECONDS);
  }
  world.flock = { pid, descriptor, inode };
  return "";
}

function assertWritable(...files: unknown[]): void {
  takeStep("disk", false);
  for (const [frozen, code] of currentProcess()?.world.frozenPaths ?? []) {
    const file = files.find((each) => typeof each === "string" && `${each}/`.startsWith(`${frozen}/`));
    if (typeof file === "string") throw Object.assign(new Error(`${code}: cannot change ${file}`), { code });
  }
}

function guarded<Args extends unknown[], Result>(change: (...args: Args) => Result): (...args: Args) => Result {
  return (...args) => {
    assertWritable(...args);
    return change(...args);
  };
}

/** The real file system, but for the world's frozen paths, and for a process that was killed. */
export default {
  ...realFs,
  linkSync: guarded(realFs.linkSync),
  renameSync: guarded(realFs.renameSync),
  rmSync: guarded(realFs.rmSync),
  rmdirSync: guarded(realFs.rmdirSync),
  unlinkSync: guarded(realFs.unlinkSync),
  mkdirSync(folder: string, options: number | realFs.MakeDirectoryOptions): void {
    if (!realFs.existsSync(folder)) assertWritable(folder);
    realFs.mkdirSync(folder, options);
  },
  openSync(file: string, flags: string | number, mode?: number): number {
    const process = currentProcess();
    assertAlive();
    if (process && ++process.opens > MOST_OPENS) throw new Error(`the call does not end: ${new Error().stack ?? ""}`);
    if (typeof flags === "string" ? flags !== "r" : flags & realFs.constants.O_WRONLY) assertWritable(file);
    return realFs.openSync(file, flags, mode);
  },
  closeSync(descriptor: number): void {
    const world = currentProcess()?.world;
    if (world?.flock?.descriptor === descriptor) world.flock = undefined;
    realFs.closeSync(descriptor);
  },
};
