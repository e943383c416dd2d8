// The child processes of a simulated node. Each works at once, fails, or hangs.
import { ErrorCode, Failure } from "../../../../src/core/errors.ts";
import { outOfTime, TimeLimitFailure, type IsOver } from "../../../../src/host/tools.ts";
import { sleep } from "./clock.ts";
import type { Tool, World } from "./world.ts";

const TIME_LIMIT_SECONDS = 10;
const WATCH_SECONDS = 0.02;

export async function useTool(world: World, tools: readonly Tool[], isOver: IsOver): Promise<void> {
  for (const tool of tools) {
    if (isOver()) throw outOfTime(tool);
    const fault = world.brokenTools.get(tool);
    if (fault === "fails") throw new Failure(ErrorCode.io, `${tool} failed: exit status 127`);
    if (fault === undefined) continue;
    for (let waited = 0; waited < TIME_LIMIT_SECONDS; waited += WATCH_SECONDS) {
      await sleep(WATCH_SECONDS);
      if (isOver()) throw outOfTime(tool);
    }
    throw new TimeLimitFailure(`${tool} did not finish within ${TIME_LIMIT_SECONDS} s`);
  }
}
