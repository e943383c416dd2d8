// What libcni does with a conflist, but for its cache.
import * as z from "zod/mini";
import { parseJson, quote } from "../../core/text.ts";
import type { Plugin } from "../../platform/formats/conflist.ts";
import { callPlugin, type PluginCall, type PluginReply } from "../../platform/plugin-call.ts";
import { findProgram } from "../../platform/plugin-folders.ts";
import type { Winner } from "../facts/winners.ts";

/** Longer than our own wait for a lock, so that its error comes first. */
const CALL_SECONDS = 40;
/** After an ADD that had to be killed, its DEL is likely to hang too. */
const HURRIED_SECONDS = 10;
const LONGEST_COMPLAINT = 1000;

const errorSchema = z.object({ msg: z.string(), details: z.optional(z.string()) });

export interface PluginFailure {
  readonly plugin: string;
  readonly words: string;
}

export interface Chain {
  readonly root: string;
  readonly winner: Winner;
  /** All but CNI_COMMAND. */
  readonly env: PluginCall["env"];
}

export interface Added {
  /** That of the last plugin that succeeded. */
  readonly result: unknown;
  /** Those that were called, the one that failed included. */
  readonly called: readonly Plugin[];
  readonly failure?: PluginFailure;
  readonly wasKilled?: boolean;
}

function wordsOf({ stdout, stderr, problem = "" }: PluginReply): string {
  const error = errorSchema.safeParse(parseJson(stdout)).data;
  const said = error ? [error.msg, error.details || []] : [problem, stderr.trim() || stdout.trim() || []];
  return said.flat().join("; ").replace(/\s+/g, " ").slice(0, LONGEST_COMPLAINT);
}

function call(
  { root, winner, env }: Chain,
  verb: string,
  plugin: Plugin,
  prevResult: unknown,
  limits: Pick<PluginCall, "seconds" | "signal" | "netnsPath">,
): Promise<PluginReply> {
  const { conflist, pluginPath } = winner;
  const program = findProgram(root, pluginPath, plugin.type);
  if (program === undefined) {
    const problem = `failed to find plugin ${quote(plugin.type)} in path [${pluginPath.join(" ")}]`;
    return Promise.resolve({ stdout: "", stderr: "", problem, wasKilled: false });
  }
  const input = JSON.stringify({ ...plugin, name: conflist.name, cniVersion: conflist.cniVersion ?? "", prevResult });
  return callPlugin(root, program, { env: { ...env, CNI_COMMAND: verb }, input, hasOwnGroup: true, ...limits });
}

/** `stop` ends it between two plugins, and `kill` in the middle of one. */
export async function addChain(chain: Chain, stop: AbortSignal, kill: AbortSignal): Promise<Added> {
  const called: Plugin[] = [];
  let result: unknown;
  for (const plugin of chain.winner.conflist.plugins) {
    if (stop.aborted) break;
    called.push(plugin);
    const reply = await call(chain, "ADD", plugin, result, { seconds: CALL_SECONDS, signal: kill });
    const answer = parseJson(reply.stdout);
    if (reply.problem !== undefined || answer === undefined) {
      const words = wordsOf({ ...reply, problem: reply.problem ?? "its result is not JSON" });
      return { result, called, failure: { plugin: plugin.type, words }, wasKilled: reply.wasKilled };
    }
    result = answer;
  }
  return { result, called };
}

/**
 * Runs in the trial's own netns, whose rules end with it. On the node, the port could be a service's, and portmap would
 * leave its chains and a sysctl behind.
 */
export async function tryHostPort(
  chain: Chain,
  result: unknown,
  netnsPath: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const portmap = chain.winner.conflist.plugins.find(
    ({ type, capabilities }) => type === "portmap" && capabilities?.portMappings,
  );
  if (!portmap) return undefined;
  const runtimeConfig = { portMappings: [{ hostPort: 80, containerPort: 80, protocol: "tcp" }] };
  const reply = await call(chain, "ADD", { ...portmap, runtimeConfig }, result, {
    seconds: CALL_SECONDS,
    signal,
    netnsPath,
  });
  return reply.problem && wordsOf(reply);
}

/** Unlike a runtime it goes on after a failure, since nobody will try again. */
export async function deleteChain(chain: Chain, { called, result, wasKilled }: Added): Promise<PluginFailure[]> {
  const failures: PluginFailure[] = [];
  for (const plugin of called.toReversed()) {
    const reply = await call(chain, "DEL", plugin, result, { seconds: wasKilled ? HURRIED_SECONDS : CALL_SECONDS });
    if (reply.problem !== undefined) failures.push({ plugin: plugin.type, words: wordsOf(reply) });
  }
  return failures;
}
