// The parts of Node that make a snapshot. node:v8 has most of them, but it loads the stream modules, which every start
// would then pay for. These are no public API, so a base Node that lacks one fails the build.
import { BUILDER_FLAGS } from "./builder-flags.ts";

interface Internals {
  "internal/process/pre_execution": { prepareMainThreadExecution: (expandArgv1: boolean) => void };
  "internal/test/binding": { internalBinding: (name: "v8") => { setFlagsFromString: (flags: string) => void } };
  "internal/v8/startup_snapshot": { namespace: { setDeserializeMainFunction: (main: () => void) => void } };
}

declare const require: <Name extends keyof Internals>(name: Name) => Internals[Name];
declare const process: NodeJS.Process & { execve(file: string, args: string[], env: NodeJS.ProcessEnv): never };

/** Node warns of single executables and of its internals, and printing that would load its network modules. */
function silenceWarnings(): void {
  process.removeAllListeners("warning");
}

/** pkg passes no flags to the Node that makes the snapshot, so that Node starts itself again with them. */
export function exposeInternals(): void {
  silenceWarnings();
  const { execPath, execArgv, env } = process;
  if (BUILDER_FLAGS.every((flag) => execArgv.includes(flag))) return;
  process.execve(execPath, [execPath, ...BUILDER_FLAGS, ...execArgv], env);
}

export function startSnapshotWith(main: () => void): void {
  require("internal/v8/startup_snapshot").namespace.setDeserializeMainFunction(main);
}

/** Every start pays for the snapshot's size. Node compiles all of its own code for it, and a call runs little of that. */
export function dropCompiledCode(): void {
  const { setFlagsFromString } = require("internal/test/binding").internalBinding("v8");
  setFlagsFromString("--gc-global --stress-flush-code");
  // There is no gc() while a snapshot is built, but this much garbage brings one on.
  for (let megabytes = 0; megabytes < 256; megabytes++) new Array<number>(2 ** 17).fill(0);
  setFlagsFromString("--no-gc-global --no-stress-flush-code");
}

/** Node does this once more at every start, and would have to compile it there. */
export function rehearseNodeStart(): void {
  require("internal/process/pre_execution").prepareMainThreadExecution(false);
  silenceWarnings();
}
