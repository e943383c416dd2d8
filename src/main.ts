// With CNI_COMMAND set this is the plugin, under any file name. Without, it is the operator's command.
// The plugin also starts it as the sweeper, and a sweep as its reader of /proc.
import { readStdin } from "./cni/call.ts";
import { errorAnswer, runPlugin, type Answer } from "./cni/plugin.ts";
import { openHost } from "./host/host.ts";
import { logLine, writeStdout } from "./host/output.ts";
import { correctExecPath } from "./host/portable.ts";
import { READER_VARIABLE, runReader } from "./host/proc/reader-child.ts";
import { SWEEPER_VARIABLE } from "./host/sweeper-process.ts";
import { runSweeper } from "./sweep/sweeper.ts";

function answer({ stdout, exitCode }: Answer): never {
  writeStdout(stdout);
  process.exit(exitCode);
}

export async function main(): Promise<void> {
  correctExecPath();
  if (process.env[READER_VARIABLE]) {
    runReader();
    return;
  }
  if (process.env[SWEEPER_VARIABLE]) {
    await runSweeper();
    process.exit(0);
  }
  if (process.env.CNI_COMMAND) {
    // The plugin never shows a stack trace, and a busy lock throws often.
    Error.stackTraceLimit = 0;
    process.on("uncaughtException", (error) => answer(errorAnswer(error)));
    // Node would exit with 0 and no output, which a DEL's caller takes for success.
    process.on("beforeExit", () => answer(errorAnswer(new Error("the call ended with no answer"))));
    answer(await runPlugin({ env: process.env, readStdin, host: openHost(), log: logLine }));
  }
  const { runCommand } = await import("./cli/program.ts");
  await runCommand(process.argv.slice(2));
}
