// Our own commands as fixes. Each is advised only where it will do something.
import path from "node:path";
import { SETTINGS_FILE } from "../core/config-settings.ts";
import { messageOf } from "../core/errors.ts";
import { PROGRAM } from "../core/versions.ts";
import { bestEffort } from "../host/files.ts";
import { MICROK8S_HOME, PLATFORMS } from "../host/known-paths.ts";
import { install } from "../install/install.ts";
import type { Request } from "../install/sites/find-site.ts";
import { writeObstacle } from "../operator/store-health.ts";
import type { Plugin } from "../platform/formats/conflist.ts";
import { targetOf } from "../platform/node-files.ts";
import type { Judgement } from "../rules/plan.ts";
import { decide } from "../rules/action.ts";
import { storePaths } from "../store/paths.ts";
import type { Facts } from "./facts/facts.ts";
import { commandFor, type Inspection } from "./facts/inspection.ts";
import { ipamTypesOf, type Winner } from "./facts/winners.ts";
import { isDenied, shellWord } from "./finding.ts";

/** Whether an operator's `sweep` frees the lease, while reclaiming is on. */
export const isFreedBySweep = ({ verdict, fileState }: Judgement): boolean =>
  decide(verdict, fileState, { trigger: "request", mode: "on" }).kind === "free";

/** `file` is the live config, and `plugin` the entry that is in force, or will be. */
export function howToReclaim(plugin: Plugin | undefined, file = "the network's config"): string {
  if (file.startsWith(MICROK8S_HOME)) return `Run \`${PROGRAM} install --set reclaim=on\`.`;
  const isInConfig = Object.keys(plugin?.ipam ?? {}).some((key) => key.toLowerCase() === "reclaim");
  const config = `${file}, and out of whatever writes it`;
  return `Take "reclaim" out of ${isInConfig ? config : plugin ? SETTINGS_FILE : `${SETTINGS_FILE} or ${file}`}.`;
}

/** How the leases that `isFreedBySweep` get freed. `isAutomatic`: an ADD that needs them does it. */
export function sweepAdvice(facts: Facts, { session, held }: Inspection): { isAutomatic: boolean; text: string } {
  const { name, reclaim } = session.network;
  const sweep = commandFor(session, "sweep");
  const byHand = (text: string): ReturnType<typeof sweepAdvice> => ({ isAutomatic: false, text });
  const configured = facts.podNetworks().values.find((network) => network.name === name);
  if (reclaim !== "on") return byHand(`${howToReclaim(configured?.plugin, configured?.file)} Then run ${sweep}.`);
  const { leases, home } = storePaths("/", session.network);
  const obstacle = [leases, home].map((folder) => bestEffort(() => writeObstacle(facts.root, folder))).find(Boolean);
  if (obstacle) return byHand(`Nothing can free them until ${obstacle.path} can be written. Then run ${sweep}.`);
  return (configured?.isOurs ?? held.some(({ record }) => record.origin === "add"))
    ? { isAutomatic: true, text: `They are freed when a pod needs them, or now by ${sweep}.` }
    : byHand(`Free them with ${sweep}. host-local never will.`);
}

function installCommand({ root, platform, asHostLocal, conflist, cniBinDir }: Request): string {
  const flags = { conflist, "cni-bin-dir": cniBinDir, root: root === "/" ? undefined : root };
  const words = Object.entries(flags).flatMap(([flag, value]) =>
    value === undefined ? [] : `--${flag} ${shellWord(value)}`,
  );
  return `\`${[PROGRAM, "install", platform ?? [], asHostLocal ? "--as-host-local" : [], words].flat().join(" ")}\``;
}

export interface InstallAdvice {
  /** Undefined when `install` would refuse, or leave the pods as they are. */
  readonly run: string | undefined;
  readonly takesName?: boolean;
  /** Why it would refuse. */
  readonly refusal?: string | undefined;
}

/** Finds the shortest form of `install` that reaches this config, by dry runs. */
export async function installAdvice(
  root: string,
  { setup, file, conflist, pluginPath }: Winner,
  { mayBeShadowed = false } = {},
): Promise<InstallAdvice> {
  const platform = setup.rewrite?.by === "k3s" ? "k3s" : setup.runtime;
  const forPlatform = platform && conflist.plugins.some(({ type }) => type === "flannel") ? [{}, { platform }] : [];
  const forAny = ipamTypesOf(conflist).includes(PROGRAM) ? { conflist: file } : { asHostLocal: true };
  const searched = pluginPath.map((folder) => targetOf(root, folder));
  let refusal: string | undefined;
  for (const flags of [...forPlatform, forAny, { ...forAny, cniBinDir: pluginPath[0] }]) {
    const request = { root, ...flags, dryRun: true };
    const run = `Run ${installCommand(request)}.`;
    try {
      const { shadowedBy, executable, changes } = await install(request);
      const isReached = searched.includes(targetOf(root, path.dirname(executable)));
      if (!isReached || (!mayBeShadowed && shadowedBy !== undefined)) continue;
      return { run: changes.length > 0 ? run : undefined, takesName: !executable.endsWith(PROGRAM) };
    } catch (error) {
      if (isDenied(error)) return { run };
      refusal ??= messageOf(error);
    }
  }
  return { run: undefined, refusal };
}

/** After a change to its flags, its config or its devices. */
export function restartFlanneld(facts: Facts): string {
  const setup = facts.setups.values.find(({ rewrite }) => rewrite !== undefined);
  const subnetFile = facts.podNetworks().values.find(({ flannel }) => flannel)?.flannel?.file;
  if (subnetFile === PLATFORMS.microk8s.subnetFile) {
    return "restart flanneld with `snap restart microk8s.daemon-flanneld`";
  }
  const launch = facts.k3s?.launch;
  return launch || setup?.runtime === "k3s"
    ? `restart k3s, which runs flanneld, with \`systemctl restart ${shellWord(launch?.service ?? "k3s")}\``
    : "restart flanneld, by deleting its pod on this node";
}
