// The calls that can be made on a simulated node. plugin-copy.js bundles them with the plugin's source.
import { runPlugin } from "../../../../src/cni/plugin.ts";
import { readConfig } from "../../../../src/core/config.ts";
import { parseGoJson } from "../../../../src/core/go-json.ts";
import { inspect, type Judgement } from "../../../../src/reclaim/judge.ts";
import { openSession } from "../../../../src/store/session.ts";
import { monotonicSeconds } from "./clock.ts";
import { SimulatedHost, type Caller } from "./host.ts";
import { surroundWith } from "./store-surroundings.ts";
import type { World } from "./world.ts";

export interface Outcome {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
  /** By the simulated clock. */
  readonly seconds: number;
}

export async function call(world: World, caller: Caller, env: NodeJS.ProcessEnv, input: string): Promise<Outcome> {
  surroundWith(world);
  const began = monotonicSeconds();
  let stderr = "";
  const log = (line: string): void => void (stderr += `${line}\n`);
  const host = new SimulatedHost(world, caller);
  const { exitCode, stdout } = await runPlugin({ env, readStdin: () => input, host, log });
  if (world.failure instanceof Error) throw world.failure;
  return { status: exitCode, stdout, stderr, seconds: monotonicSeconds() - began };
}

/** What `list` would show. It changes nothing. */
export async function list(world: World, input: string): Promise<{ leases: readonly Judgement[]; inUse: string[] }> {
  surroundWith(world);
  const session = openSession(new SimulatedHost(world, {}), readConfig(parseGoJson(input)), () => undefined);
  const { judgements, inUse } = await inspect(session);
  return { leases: judgements, inUse: inUse.map(({ address }) => address) };
}
