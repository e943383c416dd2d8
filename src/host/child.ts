// Runs one child process: never through a shell, and never without a time limit.
import { errnoOf, messageOf } from "../core/errors.ts";
import { Limit } from "../core/limits.ts";
import { afterIdle } from "./clock.ts";
import { bestEffort } from "./files.ts";
import { isRunnable } from "./proc/identity.ts";

export interface ChildOptions {
  /** The whole environment. */
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly input?: string | undefined;
  /** How long it may be idle. */
  readonly seconds: number;
  /** In a process group of its own, Ctrl-C does not stop it halfway, and its own children are killed with it. */
  readonly hasOwnGroup?: boolean | undefined;
  /** The child has it as descriptor 3. */
  readonly descriptor?: number | undefined;
  /** Called before the child gets its input. If it throws, the child is killed. */
  readonly onStart?: ((pid: number) => void) | undefined;
  /** Kills it before its time is up. */
  readonly signal?: AbortSignal | undefined;
}

export interface ChildResult {
  readonly stdout: string;
  readonly stderr: string;
  readonly ending: "by itself" | "not started" | "timed out" | "killed";
  /** Set when it ended by itself, and not by a signal. */
  readonly status?: number | undefined;
  /** What went wrong, to follow the program's name in a sentence. */
  readonly problem: string | undefined;
}

export async function runChild(program: string, args: readonly string[], options: ChildOptions): Promise<ChildResult> {
  const { env, input, seconds, hasOwnGroup = false, descriptor, onStart, signal } = options;
  const { spawn } = await import("node:child_process");
  const stdio = [input === undefined ? "ignore" : "pipe", "pipe", "pipe", descriptor ?? "ignore"] as const;
  const child = spawn(program, args, { env, cwd: "/", stdio: [...stdio], detached: hasOwnGroup });
  const { pid } = child;
  const { promise, resolve } = Promise.withResolvers<ChildResult>();
  const output = { stdout: "", stderr: "" };
  const finish = (ending: ChildResult["ending"], problem: string | undefined, status?: number): void => {
    cancelLimit();
    signal?.removeEventListener("abort", onAbort);
    resolve({ ...output, ending, problem, status });
  };
  // Does not wait for the child to die: one that is stuck in the kernel never will.
  const kill = (problem: string, ending: ChildResult["ending"] = "killed"): void => {
    if (pid !== undefined) bestEffort(() => process.kill(hasOwnGroup ? -pid : pid, "SIGKILL"));
    for (const stream of child.stdio) stream?.destroy();
    child.unref();
    finish(ending, problem);
  };
  const onAbort = (): void => kill("was interrupted");
  const onTimeUp = (): void => kill(`did not finish within ${seconds} s`, "timed out");
  const cancelLimit = afterIdle(seconds, onTimeUp, () => isRunnable(pid ?? 0));
  signal?.addEventListener("abort", onAbort);
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream]?.setEncoding("utf8").on("data", (chunk: string) => {
      if ((output[stream] += chunk).length > Limit.replyBytes) kill("printed too much");
    });
  }
  child.on("error", (error) => finish("not started", `cannot be started (${errnoOf(error) ?? messageOf(error)})`));
  child.on("close", (status, killer) => {
    finish(
      "by itself",
      status === 0 ? undefined : `ended with ${killer ?? `exit status ${status ?? 0}`}`,
      status ?? undefined,
    );
  });
  try {
    if (pid !== undefined) onStart?.(pid);
  } catch (error) {
    onAbort();
    throw error;
  }
  // A child that exits without reading its input is judged by its exit status.
  child.stdin?.on("error", () => undefined).end(input);
  return promise;
}
