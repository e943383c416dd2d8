// The child processes of a simulated node. Each works at once, fails, or hangs. A sweeper can meet its fate at any of them.
import { ToolFailure } from "../../../../src/core/errors.ts";
import { TimeLimitFailure } from "../../../../src/host/tools.ts";
import { monotonicSeconds, sleep } from "./clock.ts";
import { currentProcess, takeStep } from "./processes.ts";
import type { Tool, World } from "./world.ts";

const TIME_LIMIT_SECONDS = 10;
/** Longer than an ADD waits for its own sweep, so the history goes on meanwhile. */
const PAUSE_SECONDS = 5;

export async function reach(step: string): Promise<void> {
  const [fate, process] = [takeStep(step, true), currentProcess()];
  if (!fate || !process) return;
  process.isPaused = true;
  fate.meanwhile?.();
  if (fate.how === "stalled") process.stalledAt = monotonicSeconds();
  if (fate.how === "taken for dead") process.isTakenForDead = true;
  await sleep(fate.how === "stalled" ? Infinity : PAUSE_SECONDS);
  process.isPaused = false;
}

export async function useTool(world: World, tools: readonly Tool[], seconds = TIME_LIMIT_SECONDS): Promise<void> {
  for (const tool of tools) {
    await reach(tool);
    const fault = world.brokenTools.get(tool);
    if (fault === undefined) continue;
    if (fault !== "hangs") throw new ToolFailure(`${tool} failed: exit status 127`, { status: 127, stderr: "" });
    await sleep(seconds);
    throw new TimeLimitFailure(`${tool} did not finish within ${seconds} s`);
  }
}
