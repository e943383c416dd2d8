// What libcni does with a conflist, but for its cache.
import * as z from "zod/mini";
import { parseJson, quote } from "../../core/text.ts";
import type { Plugin } from "../../platform/formats/conflist.ts";
import { callPlugin, type PluginCall, type PluginReply } from "../../platform/plugin-call.ts";
import { findProgram } from "../../platform/plugin-folders.ts";
import type { Winner } from "../facts/winners.ts";
import { fail, warn, type Finding } from "../finding.ts";

/** Longer than our own wait for a lock, so that its error comes first. */
const CALL_SECONDS = 40;
/** After an ADD that had to be killed, its DEL is likely to hang too. */
const HURRIED_SECONDS = 10;
const LONGEST_COMPLAINT = 1000;

const errorSchema = z.object({ msg: z.string(), details: z.optional(z.string()) });

export interface Chain {
  readonly root: string;
  readonly winner: Winner;
  /** All but CNI_COMMAND. */
  readonly env: PluginCall["env"] & { readonly CNI_NETNS: string };
}

export interface Added {
  /** That of the last plugin that succeeded. */
  readonly result: unknown;
  /** Those that were called, the one that failed included. */
  readonly called: readonly Plugin[];
  readonly failure?: Finding;
  readonly wasKilled?: boolean;
}

function wordsOf({ stdout, stderr, problem = "" }: PluginReply): string {
  const error = errorSchema.safeParse(parseJson(stdout)).data;
  const said = error ? [error.msg, error.details || []] : [problem, stderr.trim() || stdout.trim() || []];
  return said.flat().join("; ").replace(/\s+/g, " ").slice(0, LONGEST_COMPLAINT);
}

export const AFTER_THE_OTHERS = "Mend the other failures first, if there are any.";

function failureOf({ winner }: Chain, verb: "ADD" | "DEL", { type }: Plugin, reply: PluginReply): Finding {
  const effect = `no pod can ${verb === "ADD" ? "start" : "end"} with ${winner.file}`;
  const fix = `${AFTER_THE_OTHERS} Otherwise, correct what ${type} names.`;
  return fail(`${effect}: the plugin ${type} failed at ${verb}: ${wordsOf(reply)}`, fix);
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
      const failure = failureOf(chain, "ADD", plugin, { ...reply, problem: reply.problem ?? "its result is not JSON" });
      return { result, called, failure, wasKilled: reply.wasKilled };
    }
    result = answer;
  }
  return { result, called };
}

/**
 * Runs in the trial's own netns, whose rules end with it. On the node, the port could be a service's, and portmap would
 * leave its chains and a sysctl behind.
 */
export async function tryHostPort(chain: Chain, result: unknown, signal: AbortSignal): Promise<Finding[]> {
  const { plugins } = chain.winner.conflist;
  const portmap = plugins.find(({ type, capabilities }) => type === "portmap" && capabilities?.portMappings);
  if (!portmap) return [];
  const runtimeConfig = { portMappings: [{ hostPort: 80, containerPort: 80, protocol: "tcp" }] };
  const limits = { seconds: CALL_SECONDS, signal, netnsPath: chain.env.CNI_NETNS };
  const reply = await call(chain, "ADD", { ...portmap, runtimeConfig }, result, limits);
  const message = `no pod with a hostPort can start: portmap failed: ${wordsOf(reply)}`;
  return reply.problem === undefined ? [] : [warn(message, "Install or repair the iptables or nft that it names.")];
}

/** Unlike a runtime it goes on after a failure, since nobody will try again. */
export async function deleteChain(chain: Chain, { called, result, wasKilled }: Added): Promise<Finding[]> {
  const failures: Finding[] = [];
  for (const plugin of called.toReversed()) {
    const reply = await call(chain, "DEL", plugin, result, { seconds: wasKilled ? HURRIED_SECONDS : CALL_SECONDS });
    if (reply.problem !== undefined) failures.push(failureOf(chain, "DEL", plugin, reply));
  }
  return failures;
}
