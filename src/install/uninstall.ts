// The steps of `uninstall`: the config first, and the executable only when nothing can call it any more.
import path from "node:path";
import { SETTINGS_FILE } from "../core/config-settings.ts";
import { plural } from "../core/text.ts";
import { findNetworks } from "../operator/networks.ts";
import { countLeases } from "./leaks.ts";
import { PROGRAM } from "../core/versions.ts";
import { bestEffort } from "../host/files.ts";
import { configFilesIn, configFolders, readConflist } from "../platform/conflists.ts";
import { allocatingPlugin, parseConflist } from "../platform/formats/conflist.ts";
import { parseEditedJson } from "../platform/formats/edited-file.ts";
import { hasEntry, targetOf } from "../platform/node-files.ts";
import {
  distinctFolders,
  hasPlugin,
  HOST_LOCAL,
  isThisProgram,
  OWN_PLUGIN_FOLDER,
} from "../platform/plugin-folders.ts";
import { applyChanges, clearDrafts, editChanges, removalOf, type Change, type Edit } from "./changes.ts";
import { COMMAND_LINK, isOurCommandLink } from "./command-link.ts";
import type { Outcome } from "./install.ts";
import { withNodeLocked } from "./node-lock.ts";
import { fileNamesOurs, waitForRunningAdds } from "./plugin-users.ts";
import { unusedBuildChanges } from "./portable-builds.ts";
import { pastOf, readReceipt, RECEIPT_FILE, receiptChanges, without, withoutEdits } from "./receipt.ts";
import { findSavedConfigs, handOverChanges, type SavedConfig } from "./saved-configs.ts";
import { noneOf, settingsFileEdit } from "./settings.ts";
import { openSite, type Request } from "./sites/find-site.ts";
import { microk8sConfigs } from "./sites/microk8s.ts";
import { refusal, type Past, type Plan, type Site } from "./sites/site.ts";
import { giveBackChanges } from "./stock.ts";

export interface Uninstalled extends Outcome {
  /** The files for whose sake the executable stays. */
  readonly neededBy: readonly string[];
  /** The pods among them, as "namespace/name", or else by their container's ID. */
  readonly pods: readonly string[];
}

const allocatorOf = ({ path: file, before }: Edit): ReturnType<typeof allocatingPlugin> =>
  bestEffort(() => allocatingPlugin(parseConflist(file, before ?? "")));

const flannelDataDirs = (edits: readonly Edit[]): string[] =>
  edits.flatMap((edit) => allocatorOf(edit)?.dataDir ?? []).filter((folder) => path.isAbsolute(folder));

function otherConfigs(root: string, { edits, oldLink, outOfReach = [] }: Plan, { originals }: Past): string[] {
  const restored = new Set([oldLink ?? [], edits.map((edit) => edit.path)].flat().map((file) => targetOf(root, file)));
  const folders = new Set([...configFolders(), ...edits.map((edit) => path.dirname(edit.path))]);
  const files = [
    ...[...folders].flatMap((folder) => configFilesIn(root, folder)),
    ...Object.keys(originals),
    ...microk8sConfigs(root),
  ];
  const others = [...new Set(files)].filter((file) => !restored.has(targetOf(root, file)) && fileNamesOurs(root, file));
  return [...outOfReach, ...others];
}

function podsOf(saved: readonly SavedConfig[]): string[] {
  const names = new Map(saved.map(({ containerId, pod }) => [containerId, pod ?? `container ${containerId}`]));
  return [...names.values()].sort();
}

async function stepsForLeaks(root: string): Promise<string[]> {
  let count = 0;
  for (const network of bestEffort(() => findNetworks({ root }, () => undefined)) ?? []) {
    if (network.reclaim === "on") count += (await countLeases(root, network))?.leaked ?? 0;
  }
  const step =
    `The node still has ${plural(count, "leaked address", "leaked addresses")}, which host-local will not take back. ` +
    `To free them, run sweep from any copy of ${PROGRAM}.`;
  return count > 0 ? [step] : [];
}

function stepsToFinish(pods: readonly string[], configs: readonly string[], namesakes: readonly string[]): string[] {
  const forPods =
    `${plural(pods.length, "pod")} got an address from it and must give it back there: ${pods.join(", ")}. ` +
    "New pods already use host-local. Replace those pods, as with `kubectl delete pod`, and run uninstall again.";
  return [
    pods.length > 0 ? forPods : [],
    configs.length > 0 ? `of ${configs.join(", ")}. Run uninstall again once nothing there names it.` : [],
    namesakes.map((file) => `it also serves as ${file}. To end that, run uninstall --as-host-local.`),
  ]
    .flat()
    .map((reason) => `The executable stays, because ${reason}`);
}

/** The keys that bear on which address a pod gets, or on the node's readiness. The others are only about reclaiming. */
const WITHOUT_KEY = {
  exclude: "may hand those addresses out",
  onRequest: "may hand those addresses to any pod",
  reuse: "hands addresses out in turn",
  sticky: "gives a pod that comes back another address",
  probe: "never asks the link whether an address is in use",
  statusWhenFull: "never reports a full range to the runtime",
};

/** `sections` are the objects in which our keys were in force, by their file. */
function stepsForLostKeys(sections: readonly (readonly [file: string, keys: unknown])[]): string[] {
  return Object.entries(WITHOUT_KEY).flatMap(([key, effect]) => {
    const isSet = ([written, value]: [string, unknown]): boolean =>
      written.toLowerCase() === key.toLowerCase() && [value].flat().some(Boolean);
    const [file] = sections.find(([, keys]) => Object.entries(keys ?? {}).some(isSet)) ?? [];
    return file === undefined ? [] : `host-local ignores "${key}" in ${file}, and ${effect}.`;
  });
}

function sectionsUnderTheName(root: string, { live }: Site, setting: Edit | undefined): [string, unknown][] {
  const files = live === undefined ? configFolders().flatMap((folder) => configFilesIn(root, folder)) : [live];
  const inConfigs = files.map((file): [string, unknown] => {
    const conflist = readConflist(root, file).value;
    return [file, conflist && allocatingPlugin(conflist)?.ipam];
  });
  return [...inConfigs, [SETTINGS_FILE, setting?.before?.trim() && parseEditedJson(SETTINGS_FILE, setting.before)]];
}

async function restoreNode(request: Request): Promise<Uninstalled> {
  const { root, cniBinDir, dryRun } = request;
  const site = openSite(request);
  const receipt = readReceipt(root);
  const past = pastOf(receipt, site);
  const plan = site.planUninstall(past);
  // The receipt names the folders too, so a runtime that cannot be asked does not stop a rollback.
  const inUse = cniBinDir ?? (await site.pluginFolder().catch(() => undefined));
  const ofSite = inUse === undefined ? [] : [inUse, ...(site.laterFolders?.(inUse) ?? [])];
  const folders = distinctFolders(root, [...ofSite, ...receipt.executables.map((file) => path.dirname(file))]);
  const candidates = folders.map((folder) => path.join(folder, PROGRAM));
  const executables = candidates.filter((file) => hasEntry(root, file));
  const namesakes = [...folders, OWN_PLUGIN_FOLDER].map((folder) => path.join(folder, HOST_LOCAL));
  const editing = [
    ...(plan.oldLink === undefined ? [] : [removalOf(root, plan.oldLink)]),
    ...editChanges(root, plan.edits),
  ];
  const givingBack = site.takesName ? folders.flatMap((folder) => giveBackChanges(root, folder)) : [];
  const lacksStock = folders.length > 0 && !folders.some((folder) => hasPlugin(root, folder, HOST_LOCAL));
  if (editing.length > 0 && givingBack.length === 0 && lacksStock) {
    throw refusal(`there is no host-local in ${folders.join(" or ")}, so no pod would start`, "put it back first");
  }
  // A settings file that cannot be read stays as it is.
  const setKeys = noneOf(Object.keys(receipt.settings[SETTINGS_FILE] ?? {}));
  const setting = site.takesName ? bestEffort(() => settingsFileEdit(root, setKeys)) : undefined;
  const forLostKeys = stepsForLostKeys([
    ...plan.edits
      .filter(({ before, after }) => before !== after)
      .map((edit) => [edit.path, allocatorOf(edit)?.ipam] as const),
    ...(givingBack.length > 0 ? sectionsUnderTheName(root, site, setting) : []),
  ]);

  const changes: Change[] = [];
  const make = async (some: readonly Change[]): Promise<unknown> =>
    dryRun ? changes.push(...some) : applyChanges(some, changes);
  const edited = plan.edits.map((edit) => edit.path);
  if (!dryRun) clearDrafts(root, [RECEIPT_FILE, SETTINGS_FILE, COMMAND_LINK, ...candidates, ...namesakes, ...edited]);
  await make([...givingBack, ...editing, ...editChanges(root, setting ? [setting] : [])]);

  const isInstalled = executables.length > 0;
  const isQuiet = dryRun || !isInstalled || (await waitForRunningAdds());
  const saved = isInstalled ? await findSavedConfigs(root, flannelDataDirs(plan.edits)) : [];
  const living = saved.filter(({ state }) => state === "inUse");
  const configs = isInstalled ? otherConfigs(root, plan, past) : [];
  const givenBack = givingBack.map((change) => change.path);
  const serving = [...new Set(namesakes)].filter((file) => !givenBack.includes(file) && isThisProgram(root, file));
  const neededBy = [...living.map(({ file }) => file), ...configs, ...serving];
  const stays = !isQuiet || neededBy.length > 0;
  if (!stays) {
    const link = isOurCommandLink(root, [...candidates, ...namesakes]) ? [COMMAND_LINK] : [];
    const builds = folders.flatMap((folder) => unusedBuildChanges(root, folder, [...executables, ...givenBack]));
    await make([
      ...handOverChanges(root, saved),
      ...[...link, ...executables].map((file) => removalOf(root, file)),
      ...builds,
    ]);
  }

  const rest = withoutEdits(receipt, site, plan.edits);
  const afterName = site.takesName ? { namesTaken: [], settings: without(rest.settings, [SETTINGS_FILE]) } : {};
  await make(receiptChanges(root, { ...rest, ...afterName, executables: stays ? executables : [] }));

  const pods = podsOf(living);
  const forLeaks = isInstalled ? await stepsForLeaks(root) : [];
  const steps = [...plan.steps, ...forLostKeys, ...stepsToFinish(pods, configs, serving), ...forLeaks];
  if (!isQuiet) steps.push("The executable stays, because a pod is still being set up. Run uninstall again later.");
  return { platform: site.platform, changes, neededBy, pods, steps };
}

export function uninstall(request: Request): Promise<Uninstalled> {
  return request.dryRun ? restoreNode(request) : withNodeLocked(request.root, () => restoreNode(request));
}
