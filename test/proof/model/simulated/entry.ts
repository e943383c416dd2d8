// The calls that can be made on a simulated node. plugin-copy.js bundles them with the plugin's source.
import { runPlugin } from "../../../../src/cni/plugin.ts";
import { readConfig } from "../../../../src/core/config.ts";
import { parseGoJson } from "../../../../src/core/go-json.ts";
import { objectionOfLink, objectionTo, releaseByHand } from "../../../../src/operator/release-by-hand.ts";
import type { Judgement } from "../../../../src/rules/plan.ts";
import { openSession } from "../../../../src/store/session.ts";
import { readStore } from "../../../../src/store/store.ts";
import { look, OPERATORS_LOOK, type Look } from "../../../../src/sweep/look.ts";
import { monotonicSeconds, resetClock, runUntil } from "./clock.ts";
import { SimulatedHost, type Caller } from "./host.ts";
import { kill, runAs, spawn, type SimulatedProcess } from "./processes.ts";
import type { World } from "./world.ts";

export interface Outcome {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
  /** By the simulated clock. */
  readonly seconds: number;
}

/** Resolves to undefined if `isLeft` says so first. The work then goes on whenever time passes. */
async function run<Result>(
  world: World,
  work: () => Promise<Result>,
  isLeft = (): boolean => false,
): Promise<Result | undefined> {
  const process = spawn(world);
  const result = runAs(process, work);
  result.catch(() => undefined);
  await runUntil(() => process.hasEnded === true || isLeft());
  return process.hasEnded ? result : undefined;
}

export const hasPausedSweeper = ({ plugins }: World): boolean => [...plugins.values()].some(({ isPaused }) => isPaused);

/** A GC whose sweeper has a fate is left to itself once that sweeper pauses. */
export async function call(world: World, caller: Caller, env: NodeJS.ProcessEnv, input: string): Promise<Outcome> {
  const began = monotonicSeconds();
  let stderr = "";
  const log = (line: string): void => void (stderr += `${line}\n`);
  const host = new SimulatedHost(world, caller);
  const mayBeLeft = env.CNI_COMMAND === "GC" && caller.fate !== undefined;
  const work = (): ReturnType<typeof runPlugin> => runPlugin({ env, readStdin: () => input, host, log });
  const answer = await run(world, work, () => mayBeLeft && hasPausedSweeper(world));
  return { status: answer?.exitCode ?? 0, stdout: answer?.stdout ?? "", stderr, seconds: monotonicSeconds() - began };
}

/** Lets every process run to its end, but for one that has stalled, which is killed. */
export async function finishAll(world: World): Promise<void> {
  const stalled = (): SimulatedProcess[] =>
    [...world.plugins.values()].filter(({ stalledAt, isKilled }) => stalledAt !== undefined && !isKilled);
  do {
    stalled().forEach(kill);
    await runUntil(() => world.plugins.size === 0 || stalled().length > 0);
  } while (world.plugins.size > 0);
}

export async function killAll(world: World): Promise<void> {
  for (const process of world.plugins.values()) kill(process);
  await runUntil(() => true);
  resetClock();
}

function lookAt(world: World, input: string): Promise<Look> {
  const session = openSession(new SimulatedHost(world, {}), readConfig(parseGoJson(input)), () => undefined);
  return look(session, readStore(session.paths), { ...OPERATORS_LOOK, entersAll: true });
}

/** What `list` would show. It changes nothing. */
export const list = (world: World, input: string): Promise<readonly Judgement[] | undefined> =>
  run(world, async () => (await lookAt(world, input)).plan.judgements);

/** `release` without `--force`. With `mustGo` the lease is known to have no owner, so no objection counts. */
export async function release(world: World, input: string, address: string, mustGo: boolean): Promise<void> {
  await run(world, async () => {
    const seen = await lookAt(world, input);
    const lease = seen.plan.judgements.find((each) => each.address === address);
    const objection = lease && (objectionTo(seen, lease) ?? (await objectionOfLink(seen, lease)));
    if (lease && (mustGo || objection === undefined)) await releaseByHand(seen, lease, false);
  });
}
