// Child processes: never through a shell, and never without a time limit.
import path from "node:path";
import { messageOf, toFailure, ToolFailure, type Failure } from "../core/errors.ts";
import { Limit } from "../core/limits.ts";
import { afterIdle, monotonicSeconds } from "./clock.ts";
import { bestEffort } from "./files.ts";
import { requireTool, searchPath, SYSTEM_FOLDERS } from "./find-tool.ts";
import { isRunnable } from "./proc/identity.ts";

const TIME_LIMIT_SECONDS = 10;
const PARALLEL_CHILDREN = 8;

/** microk8s points LD_LIBRARY_PATH into its snap. The snap's programs need that, and it breaks the system's. */
function childEnvironment(program: string): NodeJS.ProcessEnv {
  const isSystemProgram = SYSTEM_FOLDERS.includes(path.dirname(program));
  const isInherited = (name: string): boolean =>
    !name.startsWith("CNI_") && !(isSystemProgram && name === "LD_LIBRARY_PATH");
  const inherited = Object.entries(process.env).filter(([name]) => isInherited(name));
  return { ...Object.fromEntries(inherited), PATH: searchPath().join(":"), LC_ALL: "C" };
}

export interface RunOptions {
  readonly input?: string;
  /** A variable that is undefined here is not inherited. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** The child has it as descriptor 3. */
  readonly descriptor?: number;
  /** How long it may be idle. */
  readonly seconds?: number | undefined;
  /** Called before the child gets its input. */
  readonly onStart?: (pid: number) => void;
}

export class TimeLimitFailure extends ToolFailure {}

/** A program that hung is not tried again for a while: a sweep would wait for it once for each lease. */
const hungPrograms = new Map<string, { failure: Failure; until: number }>();
const HUNG_PROGRAM_REST_SECONDS = 60;

/** Resolves to what the program printed. `name` is how errors call it. */
export async function runProgram(
  program: string,
  args: readonly string[],
  { input, env, descriptor, seconds, onStart }: RunOptions = {},
  name = path.basename(program),
): Promise<string> {
  const earlier = hungPrograms.get(name);
  if (earlier && monotonicSeconds() < earlier.until) throw earlier.failure;
  const { spawn } = await import("node:child_process");
  const child = spawn(program, args, {
    env: { ...childEnvironment(program), ...env },
    stdio: [input === undefined ? "ignore" : "pipe", "pipe", "pipe", descriptor ?? "ignore"],
    // A process group of its own, so that an iptables that waits for its lock ends with the plugin that ran it.
    detached: true,
  });
  const { pid } = child;
  return new Promise((resolve, reject) => {
    const output = { stdout: "", stderr: "" };
    // Does not wait for the child to die: one stuck in the kernel never will.
    const abandon = (failure: Failure): void => {
      cancelLimit();
      if (pid !== undefined) bestEffort(() => process.kill(-pid, "SIGKILL"));
      for (const stream of child.stdio) stream?.destroy();
      child.unref();
      reject(failure);
    };
    const onTimeUp = (): void => {
      const failure = new TimeLimitFailure(`${name} did not finish within ${seconds ?? TIME_LIMIT_SECONDS} s`);
      if (seconds === undefined) {
        hungPrograms.set(name, { failure, until: monotonicSeconds() + HUNG_PROGRAM_REST_SECONDS });
      }
      abandon(failure);
    };
    const cancelLimit = afterIdle(seconds ?? TIME_LIMIT_SECONDS, onTimeUp, () => isRunnable(pid ?? 0));
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream]?.setEncoding("utf8").on("data", (chunk: string) => {
        output[stream] += chunk;
        if (output[stream].length > Limit.replyBytes) abandon(new ToolFailure(`${name} printed too much`));
      });
    }
    child.on("error", (error) => abandon(new ToolFailure(`cannot run ${name}: ${messageOf(error)}`)));
    child.on("close", (status, signal) => {
      cancelLimit();
      if (status === 0) return resolve(output.stdout);
      const { stdout, stderr } = output;
      const complaint = (stderr.trim() || stdout.trim()).replace(/\s+/g, " ").slice(0, 300);
      const message = `${name} failed: ${complaint || (signal ?? `exit status ${status ?? 0}`)}`;
      reject(new ToolFailure(message, status === null ? undefined : { status, stderr }));
    });
    try {
      if (pid !== undefined) onStart?.(pid);
      // A child that exits without reading its input is judged by its exit status.
      child.stdin?.on("error", () => undefined).end(input);
    } catch (error) {
      abandon(toFailure(error));
    }
  });
}

export async function runTool(name: string, args: readonly string[], options?: RunOptions): Promise<string> {
  return runProgram(requireTool(name), args, options);
}

/** Runs a program of the node in the node's own file system, which is mounted at `root`. */
export async function runOnNode(
  root: string,
  program: string,
  args: readonly string[],
  options: RunOptions,
): Promise<string> {
  if (root === "/") return runProgram(program, args, options);
  const command = [`-r${root}`, `-w${root}`, "--", program, ...args];
  return runProgram(requireTool("nsenter"), command, options, path.basename(program));
}

/** Runs `task` on every item, a few at a time. */
export async function inParallel<Item>(items: Iterable<Item>, task: (item: Item) => Promise<void>): Promise<void> {
  const queue = [...items].values();
  const work = async (): Promise<void> => {
    for (const item of queue) await task(item);
  };
  await Promise.all(Array.from({ length: PARALLEL_CHILDREN }, work));
}
