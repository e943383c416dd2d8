// The programs that reclaiming needs. One that fails is an error that carries its exit status.
import path from "node:path";
import { ToolFailure, type Failure } from "../core/errors.ts";
import { runChild, type ChildOptions } from "./child.ts";
import { monotonicSeconds } from "./clock.ts";
import { requireTool, searchPath, SYSTEM_FOLDERS } from "./find-tool.ts";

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

export interface RunOptions extends Pick<ChildOptions, "input" | "descriptor" | "onStart"> {
  /** A variable that is undefined here is not inherited. */
  readonly env?: ChildOptions["env"];
  /** How long it may be idle. */
  readonly seconds?: number | undefined;
}

export class TimeLimitFailure extends ToolFailure {}

/** A program that hung is not tried again for a while: a sweep would wait for it once for each lease. */
const hungPrograms = new Map<string, { failure: Failure; until: number }>();
const HUNG_PROGRAM_REST_SECONDS = 60;

/** Resolves to what the program printed. `name` is how errors call it. */
export async function runProgram(
  program: string,
  args: readonly string[],
  options: RunOptions = {},
  name = path.basename(program),
): Promise<string> {
  const earlier = hungPrograms.get(name);
  if (earlier && monotonicSeconds() < earlier.until) throw earlier.failure;
  const { stdout, stderr, ending, status, problem } = await runChild(program, args, {
    ...options,
    env: { ...childEnvironment(program), ...options.env },
    seconds: options.seconds ?? TIME_LIMIT_SECONDS,
    // So that an iptables that waits for its lock ends with the plugin that ran it.
    hasOwnGroup: true,
  });
  if (problem === undefined) return stdout;
  if (ending === "timed out") {
    const failure = new TimeLimitFailure(`${name} ${problem}`);
    if (options.seconds === undefined) {
      hungPrograms.set(name, { failure, until: monotonicSeconds() + HUNG_PROGRAM_REST_SECONDS });
    }
    throw failure;
  }
  if (ending !== "by itself") throw new ToolFailure(`${name} ${problem}`);
  const complaint = (stderr.trim() || stdout.trim()).replace(/\s+/g, " ").slice(0, 300);
  throw new ToolFailure(
    `${name} failed: ${complaint || `it ${problem}`}`,
    status === undefined ? undefined : { status, stderr },
  );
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
