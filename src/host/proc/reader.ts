// Puts requests to the child of reader-child.ts, and goes on without a process whose files block.
import type { ChildProcessByStdio } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import * as z from "zod/mini";
import { ErrorCode, Failure, messageOf } from "../../core/errors.ts";
import { parseJson } from "../../core/text.ts";
import { afterIdle, sleep } from "../clock.ts";
import { runInNetns } from "../net/ip.ts";
import { isRunnable } from "./identity.ts";
import { READER_VARIABLE, type Answer, type Item, type Task, type ValueOf } from "./reader-child.ts";

/** Only time that the child spends asleep counts, so a busy node is not taken for a stall. */
const STALL_MS = 300;
const WATCH_INTERVAL_MS = 50;
const SILENCE_LIMIT_SECONDS = 10;
const EXIT_WAIT_SECONDS = 0.05;

const READER_ENVIRONMENT = { [READER_VARIABLE]: "1" };

/** Unlike its inode number, the kernel's socket in a netns is not reused. `program` is our own executable. */
export async function kernelSocketIn(netnsPath: string, program: string): Promise<string | undefined> {
  const input = `${JSON.stringify({ task: "ownKernelSocket", items: [{ pid: 0 }] })}\n`;
  const answer = await runInNetns(netnsPath, [program], { input, env: READER_ENVIRONMENT });
  return z.object({ value: z.string() }).safeParse(parseJson(answer)).data?.value;
}

interface Child {
  readonly process: ChildProcessByStdio<Writable, Readable, null>;
  /** Resolves to the reason. */
  readonly ended: Promise<string>;
  isReady: boolean;
}

export class ProcReader {
  private readonly program: string;
  private child: Child | undefined;
  /** `task pid` of each read that blocked. */
  private readonly blocked = new Set<string>();

  constructor(program: string) {
    this.program = program;
  }

  /** One answer for each item. One request at a time. */
  async read<Name extends Task>(task: Name, items: readonly Item[]): Promise<Answer<ValueOf<Name>>[]> {
    const answers: Answer<ValueOf<Name>>[] = [];
    const isBlocked = ({ pid }: Item): boolean => this.blocked.has(`${task} ${pid}`);
    for (let next = items[0]; next; next = items[answers.length]) {
      if (isBlocked(next)) {
        answers.push({ problem: `process ${next.pid} cannot be read: a file of its in /proc blocks` });
        continue;
      }
      const rest = items.slice(answers.length);
      const batch = rest.some(isBlocked) ? rest.slice(0, rest.findIndex(isBlocked)) : rest;
      const lines = await this.exchange(JSON.stringify({ task, items: batch }), batch.length);
      for (const line of lines) answers.push(JSON.parse(line) as Answer<ValueOf<Name>>);
      const stalled = batch[lines.length];
      if (stalled) this.blocked.add(`${task} ${stalled.pid}`);
    }
    return answers;
  }

  /** Waits a moment for the child's end, or a node whose PID 1 reaps nothing would collect zombies. */
  async close(): Promise<void> {
    this.blocked.clear();
    const ended = this.kill();
    if (ended) await Promise.race([ended, sleep(EXIT_WAIT_SECONDS)]);
  }

  private kill(): Promise<string> | undefined {
    const { child } = this;
    this.child = undefined;
    if (!child) return undefined;
    child.process.kill("SIGKILL");
    child.process.stdin.destroy();
    child.process.stdout.destroy();
    child.process.unref();
    return child.ended;
  }

  private async start(): Promise<Child> {
    const { spawn } = await import("node:child_process");
    const env = { ...READER_ENVIRONMENT, LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH };
    const child = spawn(this.program, [], { env, stdio: ["pipe", "pipe", "ignore"] });
    child.stdin.on("error", () => undefined);
    child.stdout.setEncoding("utf8");
    const ended = new Promise<string>((resolve) => {
      child.on("error", (error) => resolve(messageOf(error)));
      child.on("exit", (status, signal) => resolve(`it ended with ${signal ?? `status ${status ?? 0}`}`));
    });
    return { process: child, ended, isReady: false };
  }

  /** Resolves to fewer than `count` lines when the child stalled on the next item. */
  private async exchange(request: string, count: number): Promise<string[]> {
    const child = (this.child ??= await this.start());
    const { stdin, stdout, pid = 0 } = child.process;
    const lines: string[] = [];
    let [partial, asleepMs] = ["", 0];
    let watch: NodeJS.Timeout | undefined;
    let cancelLimit: (() => void) | undefined;
    try {
      await new Promise<void>((resolve, reject) => {
        const fail = (cause: string): void => reject(new Failure(ErrorCode.io, `/proc cannot be read: ${cause}`));
        const isBusy = (): boolean => isRunnable(pid);
        stdout.on("data", (chunk: string) => {
          const whole = (partial + chunk).split("\n");
          [partial, asleepMs, child.isReady] = [whole.pop() ?? "", 0, true];
          for (const line of whole) if (line !== "") lines.push(line);
          if (lines.length >= count) resolve();
        });
        watch = setInterval(() => {
          if (child.isReady && !isBusy() && (asleepMs += WATCH_INTERVAL_MS) >= STALL_MS) resolve();
        }, WATCH_INTERVAL_MS);
        cancelLimit = afterIdle(SILENCE_LIMIT_SECONDS, () => fail("the child that reads it is silent"), isBusy);
        void child.ended.then((reason) => fail(`the child that reads it failed: ${reason}`));
        stdin.write(`${request}\n`);
      });
      return lines;
    } finally {
      clearInterval(watch);
      cancelLimit?.();
      stdout.removeAllListeners("data");
      if (lines.length < count) void this.kill();
    }
  }
}
