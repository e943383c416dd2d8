// Runs a plugin's VERSION as the node's runtime would, to learn whether it can start there at all.
import * as z from "zod/mini";
import { parseJson, quote } from "../core/text.ts";
import { LATEST_CNI_VERSION, PROGRAM } from "../core/versions.ts";
import type { Seen } from "../rules/observations.ts";
import { MICROK8S_HOME } from "../host/known-paths.ts";
import { findTool } from "../host/find-tool.ts";
import { callPlugin } from "./plugin-call.ts";

export const MICROK8S_SNAP = "/snap/microk8s/current";

const TIME_LIMIT_SECONDS = 30;
const LONGEST_COMPLAINT = 300;

const answerSchema = z.object({ supportedVersions: z.array(z.string()) });

/** microk8s starts containerd, and so every plugin, with the snap's libraries ahead of the system's. */
function runtimeEnvironment(file: string): Record<string, string> {
  const env = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" };
  if (![MICROK8S_HOME, MICROK8S_SNAP].some((home) => file.startsWith(`${home}/`))) return env;
  const triplet = `${process.arch === "arm64" ? "aarch64" : "x86_64"}-linux-gnu`;
  const folders = ["lib", "usr/lib", `lib/${triplet}`, `usr/lib/${triplet}`];
  return { ...env, LD_LIBRARY_PATH: folders.map((folder) => `${MICROK8S_SNAP}/${folder}`).join(":") };
}

/** Resolves to its output. `file` is a path on the node, and it runs with the node's libraries. */
export async function runOnNode(
  root: string,
  file: string,
  args: readonly string[],
  env: Record<string, string>,
): Promise<Seen<string>> {
  if (root !== "/" && findTool("nsenter") === undefined) {
    return { problem: `nsenter, which runs it inside ${root}, is not installed` };
  }
  const { stdout, stderr, problem } = await callPlugin(root, file, {
    args,
    env: { ...runtimeEnvironment(file), ...env },
    input: JSON.stringify({ cniVersion: LATEST_CNI_VERSION }),
    seconds: TIME_LIMIT_SECONDS,
  });
  if (problem === undefined) return { value: stdout };
  // A program's warnings come first, and the reason for its failure last.
  const complaint = (stderr.trim() || stdout.trim()).replace(/\s+/g, " ").slice(-LONGEST_COMPLAINT);
  return { problem: complaint === "" ? problem : `${problem}: ${complaint}` };
}

/** The CNI versions that the plugin speaks. */
export async function askPluginVersions(root: string, file: string): Promise<Seen<readonly string[]>> {
  const { value: output, problem } = await runOnNode(root, file, [], { CNI_COMMAND: "VERSION" });
  if (problem !== undefined) return { problem };
  const answer = answerSchema.safeParse(parseJson(output));
  return answer.success
    ? { value: answer.data.supportedVersions }
    : { problem: `it answered ${quote(output.trim())}, which is no list of CNI versions` };
}

/** The release of a copy of this program, as in "0.1.0 (commit 882c180)". Undefined when it does not say. */
export async function askProgramVersion(root: string, file: string): Promise<string | undefined> {
  const { value: output = "" } = await runOnNode(root, file, ["--version"], {});
  return output.startsWith(`${PROGRAM} `) ? output.slice(PROGRAM.length).trim().split("\n")[0] : undefined;
}
