// Starts our own executable as the sweeper, and listens to it for as long as this process lives.
import { ErrorCode, messageOf } from "../core/errors.ts";
import { parseJson } from "../core/text.ts";
import { VERSION } from "../core/versions.ts";
import type { SweeperInput, SweeperMessage } from "../rules/sweep-request.ts";

/** With this variable set, the executable is the sweeper. Its value is the caller's version. */
export const SWEEPER_VARIABLE = "HOST_LOCAL_GC_SWEEPER";

export interface SweeperOptions {
  readonly input: SweeperInput;
  /** Called before the sweeper gets its input. */
  readonly onStart: (pid: number) => void;
  readonly log: (message: string) => void;
}

export interface Sweeper {
  /** Its report or its error, once it has sent one or has ended. */
  result: SweeperMessage | undefined;
  /** Never rejects. */
  readonly ended: Promise<void>;
}

/** Resolves to how it ended. */
async function run(
  program: string,
  options: SweeperOptions,
  onMessage: (sent: SweeperMessage) => void,
): Promise<string> {
  const [{ spawn }, { serialize }] = await Promise.all([import("node:child_process"), import("node:v8")]);
  // With CNI_* variables it would look like a plugin at work on a container.
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("CNI_"));
  const env = { ...Object.fromEntries(inherited), [SWEEPER_VARIABLE]: VERSION };
  // It shares no pipe with our caller, because libcni waits for the end of stdout and stderr.
  const child = spawn(program, [], { env, stdio: ["pipe", "pipe", "ignore"], detached: true });
  return new Promise((resolve) => {
    child.on("error", (error) => resolve(messageOf(error)));
    child.on("close", (status, signal) => resolve(`it ended with ${signal ?? `status ${status ?? 0}`}`));
    if (child.pid === undefined) return;
    options.onStart(child.pid);
    child.stdin.on("error", () => undefined).end(serialize(options.input));
    let partial = "";
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      const [first = "", ...rest] = chunk.split("\n");
      const lines = [partial + first, ...rest];
      partial = lines.pop() ?? "";
      for (const line of lines) onMessage(parseJson(line) ?? { log: line });
    });
  });
}

export function startSweeper(program: string, options: SweeperOptions): Sweeper {
  const onMessage = (message: SweeperMessage): void => {
    if (message.log === undefined) sweeper.result = message;
    else options.log(message.log);
  };
  const onEnd = (how: string): void => {
    sweeper.result ??= { error: { code: ErrorCode.tryAgain, message: `the sweep did not finish: ${how}` } };
  };
  const sweeper: Sweeper = { result: undefined, ended: run(program, options, onMessage).catch(messageOf).then(onEnd) };
  return sweeper;
}
