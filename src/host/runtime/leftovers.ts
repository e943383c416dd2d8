// What a runtime's DEL would have removed beside the lease: other plugins' rules and devices, and two files.
import fs from "node:fs";
import path from "node:path";
import * as z from "zod/mini";
import { isValidName } from "../../core/config.ts";
import { ErrorCode, Failure, messageOf } from "../../core/errors.ts";
import type { Owner } from "../../core/lease.ts";
import { toolEnvironmentOf, type ToolEnvironment } from "../../core/setup.ts";
import { parseJson } from "../../core/text.ts";
import type { CachedSandbox, ChainedDel } from "../../rules/observations.ts";
import { bestEffort, readBounded, underRoot, unlessAbsent } from "../files.ts";
import { isExecutable, SYSTEM_FOLDERS } from "../find-tool.ts";
import { BUNDLED_TOOL_FOLDERS, PLATFORMS, PLUGIN_FOLDERS } from "../known-paths.ts";
import { runOnNode, TimeLimitFailure } from "../tools.ts";

export interface Environments {
  /** That of the sandbox's ADD, where it is known. */
  readonly environment: ToolEnvironment | undefined;
  /** Those that the ADD may have had otherwise. */
  readonly guesses: readonly ToolEnvironment[];
}

export interface DelContext extends Environments {
  readonly owner: Owner;
  /** Values of CNI_PATH, the likeliest first. */
  readonly cniPaths: readonly string[];
  /** Called with the plugin's PID, before the plugin can do anything. */
  readonly onStart: (pid: number) => void;
}

/** A variable that the ADD did not have must not be inherited from this process either. */
export const exactly = (environment: ToolEnvironment): Record<string, string | undefined> => ({
  LD_LIBRARY_PATH: undefined,
  XTABLES_LIBDIR: undefined,
  ...environment,
});

function findPlugin(root: string, type: string, cniPaths: readonly string[]): string {
  const all = [...cniPaths.flatMap((cniPath) => cniPath.split(":")), ...PLUGIN_FOLDERS];
  const folders = [...new Set(all.filter((folder) => path.isAbsolute(folder)))];
  const plugin = folders.map((folder) => path.join(folder, type)).find((file) => isExecutable(underRoot(root, file)));
  if (plugin === undefined) throw new Failure(ErrorCode.io, `there is no ${type} plugin in ${folders.join(", ")}`);
  return plugin;
}

/** A node can have two iptables that do not see each other's rules. Unless the ADD's is known, each is given the DEL. */
export function environmentsFor(root: string, { environment, guesses }: Environments): ToolEnvironment[] {
  const iptablesOn = (folders: readonly string[]): string | undefined =>
    folders.find((folder) => path.isAbsolute(folder) && isExecutable(underRoot(root, `${folder}/iptables`)));
  const foldersOf = ({ PATH = "" }: ToolEnvironment): string[] => PATH.split(":").filter(Boolean);
  // An upgrade removes the folders of an old snap revision or k3s build.
  const hasMoved = (folder: string): boolean =>
    /\/(x?\d+|[0-9a-f]{32,})\//.test(folder) &&
    !fs.existsSync(underRoot(root, folder.replace(/(\/(x?\d+|[0-9a-f]{32,}))\/.*/, "$1")));
  const isKnown = environment !== undefined && !foldersOf(environment).some(hasMoved);
  const candidates = isKnown
    ? [environment]
    : [...guesses, toolEnvironmentOf((name) => process.env[name]), ...BUNDLED_TOOL_FOLDERS.map((PATH) => ({ PATH }))];
  const byIptables = new Map<string | undefined, ToolEnvironment>();
  for (const candidate of candidates) {
    const folders = [...new Set([...foldersOf(candidate), ...SYSTEM_FOLDERS, ...BUNDLED_TOOL_FOLDERS])];
    if (!byIptables.has(iptablesOn(folders))) {
      byIptables.set(iptablesOn(folders), { ...candidate, PATH: folders.join(":") });
    }
  }
  return [...byIptables.values()];
}

/** Fails when the plugin failed in every environment, or ran out of time in one. */
export async function runChainedDel(root: string, del: ChainedDel, context: DelContext): Promise<void> {
  const plugin = findPlugin(root, del.type, context.cniPaths);
  const environments = environmentsFor(root, context);
  const problems: string[] = [];
  for (const environment of environments) {
    const env = {
      ...exactly(environment),
      CNI_COMMAND: "DEL",
      CNI_CONTAINERID: context.owner.containerId,
      CNI_IFNAME: context.owner.ifname,
      CNI_PATH: path.dirname(plugin),
    };
    try {
      await runOnNode(root, plugin, [], { input: del.config, env, onStart: context.onStart });
    } catch (error) {
      if (error instanceof TimeLimitFailure) throw error;
      problems.push(messageOf(error));
    }
  }
  if (problems.length === environments.length) throw new Failure(ErrorCode.io, problems[0] ?? "");
}

/** Without the entry, a late DEL has no prevResult. One that was written anew since it was read stays. */
export function removeCacheEntry({ file, modified }: CachedSandbox): void {
  unlessAbsent(() => Number(fs.statSync(file, { bigint: true }).mtimeMs) === modified && fs.unlinkSync(file));
}

/** containerd adds each sandbox to a second network, for its loopback. `before` is as for flannel's config. */
export function removeLoopbackEntry({ file, containerId }: CachedSandbox, before: number): void {
  if (!isValidName(containerId)) return;
  const entry = path.join(path.dirname(file), `cni-loopback-${containerId}-lo`);
  bestEffort(() => (fs.statSync(entry, { throwIfNoEntry: false })?.mtimeMs ?? NaN) <= before && fs.unlinkSync(entry));
}

const savedConfigSchema = z.object({ name: z.string() });

/** flannel names the file for the container alone. `before` is a wall-clock time: a newer file is a new sandbox's. */
export function removeFlannelConfig(
  root: string,
  network: string,
  containerId: string,
  dataDir: string | undefined,
  before: number,
): void {
  if (!isValidName(containerId)) return;
  const usual = Object.values(PLATFORMS).map(({ flannelDataDir }) => flannelDataDir);
  for (const folder of new Set(dataDir === undefined ? usual : [dataDir])) {
    bestEffort(() => {
      const file = underRoot(root, path.join(folder, containerId));
      const { text, stats } = readBounded(file);
      // A power cut leaves it empty, and an empty one fails the pod's every DEL.
      const owner = savedConfigSchema.safeParse(parseJson(text)).data?.name ?? network;
      if (owner === network && Number(stats.mtimeMs) <= before) fs.unlinkSync(file);
    });
  }
}
