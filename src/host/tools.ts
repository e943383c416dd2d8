// Child processes: never through a shell, and never without a time limit.
import path from "node:path";
import { messageOf, ToolFailure, type Failure } from "../core/errors.ts";
import { Limit } from "../core/limits.ts";
import { monotonicSeconds } from "./clock.ts";
import { bestEffort } from "./files.ts";
import { requireTool, searchPath, SYSTEM_FOLDERS } from "./find-tool.ts";

const TIME_LIMIT_SECONDS = 10;
const PARALLEL_CHILDREN = 8;
export const WATCH_INTERVAL_MS = 20;

/** microk8s points LD_LIBRARY_PATH into its snap. The snap's programs need that, and it breaks the system's. */
function childEnvironment(program: string): NodeJS.ProcessEnv {
  const isSystemProgram = SYSTEM_FOLDERS.includes(path.dirname(program));
  const isInherited = (name: string): boolean =>
    !name.startsWith("CNI_") && !(isSystemProgram && name === "LD_LIBRARY_PATH");
  const inherited = Object.entries(process.env).filter(([name]) => isInherited(name));
  return { ...Object.fromEntries(inherited), PATH: searchPath().join(":"), LC_ALL: "C" };
}

/** Asked again and again while something is waited for. Once it is true, the wait ends in a `TimeLimitFailure`. */
export type IsOver = () => boolean;

export const NEVER_OVER: IsOver = () => false;

export interface RunOptions {
  readonly input?: string;
  /** A variable that is undefined here is not inherited. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** The child has it as descriptor 3. */
  readonly descriptor?: number;
  readonly seconds?: number;
  readonly isOver?: IsOver | undefined;
  /** It is not killed when its time is up. */
  readonly mayOutlive?: boolean;
}

export class TimeLimitFailure extends ToolFailure {}

export const outOfTime = (what: string): Failure =>
  new TimeLimitFailure(`${what} did not finish within the time that this call can spare`);

/** Resolves to what the program printed. */
export async function runProgram(program: string, args: readonly string[], options: RunOptions = {}): Promise<string> {
  const { input, env, descriptor, seconds = TIME_LIMIT_SECONDS, isOver = NEVER_OVER } = options;
  const name = path.basename(program);
  if (isOver()) throw outOfTime(name);
  const { spawn } = await import("node:child_process");
  const child = spawn(program, args, {
    env: { ...childEnvironment(program), ...env },
    stdio: [input === undefined ? "ignore" : "pipe", "pipe", "pipe", descriptor ?? "ignore"],
    // A process group of its own, so that an iptables that waits for its lock ends with the plugin that ran it.
    detached: true,
  });
  return new Promise((resolve, reject) => {
    const output = { stdout: "", stderr: "" };
    // Does not wait for the child to die: one stuck in the kernel never will.
    const abandon = (failure: Failure): void => {
      clearInterval(watch);
      const { pid } = child;
      if (pid !== undefined && !options.mayOutlive) bestEffort(() => process.kill(-pid, "SIGKILL"));
      for (const stream of child.stdio) stream?.destroy();
      child.unref();
      reject(failure);
    };
    const deadline = monotonicSeconds() + seconds;
    const watch = setInterval(() => {
      if (monotonicSeconds() >= deadline) {
        abandon(new TimeLimitFailure(`${name} did not finish within ${seconds} s`));
      } else if (isOver()) abandon(outOfTime(name));
    }, WATCH_INTERVAL_MS);
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream]?.setEncoding("utf8").on("data", (chunk: string) => {
        output[stream] += chunk;
        if (output[stream].length > Limit.replyBytes) abandon(new ToolFailure(`${name} printed too much`));
      });
    }
    child.on("error", (error) => abandon(new ToolFailure(`cannot run ${name}: ${messageOf(error)}`)));
    child.on("close", (status, signal) => {
      clearInterval(watch);
      const complaint = (output.stderr.trim() || output.stdout.trim()).replace(/\s+/g, " ").slice(0, 300);
      if (status === 0) resolve(output.stdout);
      else {
        reject(new ToolFailure(`${name} failed: ${complaint || (signal ?? `exit status ${status ?? 0}`)}`));
      }
    });
    // A child that exits without reading its input is judged by its exit status.
    child.stdin?.on("error", () => undefined).end(input);
  });
}

/** A tool that hung is not tried again for a while: a sweep would wait for it once for each netns. */
const hungTools = new Map<string, { failure: Failure; until: number }>();
const HUNG_TOOL_REST_SECONDS = 60;

export async function runTool(name: string, args: readonly string[], options?: RunOptions): Promise<string> {
  const earlier = hungTools.get(name);
  if (earlier && monotonicSeconds() < earlier.until) throw earlier.failure;
  try {
    return await runProgram(requireTool(name), args, options);
  } catch (error) {
    if (error instanceof TimeLimitFailure && options?.seconds === undefined && !options?.isOver?.()) {
      hungTools.set(name, { failure: error, until: monotonicSeconds() + HUNG_TOOL_REST_SECONDS });
    }
    throw error;
  }
}

/** Runs `task` on every item, a few at a time. */
export async function inParallel<Item>(items: Iterable<Item>, task: (item: Item) => Promise<void>): Promise<void> {
  const queue = [...items].values();
  const work = async (): Promise<void> => {
    for (const item of queue) await task(item);
  };
  await Promise.all(Array.from({ length: PARALLEL_CHILDREN }, work));
}
