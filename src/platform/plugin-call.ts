// Runs a program of the node's CNI folder, with the node's libraries, as its runtime would.
import { errnoOf, messageOf } from "../core/errors.ts";
import { Limit } from "../core/limits.ts";
import { requireTool } from "../host/find-tool.ts";

export interface PluginCall {
  readonly args?: readonly string[];
  /** The whole environment. */
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly input: string;
  readonly seconds: number;
  /** In a process group of its own, Ctrl-C does not stop it halfway, and its delegates are killed with it. */
  readonly hasOwnGroup?: boolean;
  /** Without it, the program runs on the node's network. */
  readonly netnsPath?: string;
  /** Kills it before its time is up. */
  readonly signal?: AbortSignal;
}

export interface PluginReply {
  readonly stdout: string;
  readonly stderr: string;
  /** How it ended, unless that was with success. */
  readonly problem: string | undefined;
  readonly wasKilled: boolean;
}

export async function callPlugin(root: string, file: string, call: PluginCall): Promise<PluginReply> {
  const { spawn } = await import("node:child_process");
  const { args = [], env, input, seconds, signal, hasOwnGroup = false } = call;
  const options = { cwd: "/", env, detached: hasOwnGroup };
  const entering = [root === "/" ? [] : [`-r${root}`, `-w${root}`], call.netnsPath ? `-n${call.netnsPath}` : []].flat();
  const child =
    entering.length === 0
      ? spawn(file, args, options)
      : spawn(requireTool("nsenter"), [...entering, "--", file, ...args], options);
  return new Promise((resolve) => {
    const output = { stdout: "", stderr: "" };
    const finish = (problem: string | undefined, wasKilled = false): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", onAbort);
      resolve({ ...output, problem, wasKilled });
    };
    // Does not wait for it to die: one that is stuck in the kernel never will.
    const kill = (problem: string): void => {
      try {
        if (child.pid !== undefined) process.kill(hasOwnGroup ? -child.pid : child.pid, "SIGKILL");
      } catch {
        // It has ended meanwhile.
      }
      for (const stream of child.stdio) stream?.destroy();
      child.unref();
      finish(problem, true);
    };
    const onAbort = (): void => kill("it was interrupted");
    const timer = setTimeout(() => kill(`it did not finish within ${seconds} s`), seconds * 1000);
    signal?.addEventListener("abort", onAbort);
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream].setEncoding("utf8").on("data", (chunk: string) => {
        if ((output[stream] += chunk).length > Limit.replyBytes) kill("it printed too much");
      });
    }
    child.on("error", (error) => finish(`it cannot be started (${errnoOf(error) ?? messageOf(error)})`));
    child.on("close", (status, ending) => {
      finish(status === 0 ? undefined : `it ended with ${ending ?? `exit status ${status ?? 0}`}`);
    });
    // One that exits without reading its input is judged by its exit status.
    child.stdin.on("error", () => undefined).end(input);
  });
}
