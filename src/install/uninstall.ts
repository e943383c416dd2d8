// The steps of `uninstall`: the config first, and the executable only when nothing can call it any more.
import path from "node:path";
import { allocatingPlugin, parseConflist } from "../platform/formats/conflist.ts";
import { plural } from "../core/text.ts";
import { PROGRAM } from "../core/versions.ts";
import { configFilesIn, configFolders } from "../platform/conflists.ts";
import { bestEffort } from "../host/files.ts";
import { entryOf, hasEntry, removeEntry, targetOf } from "../platform/node-files.ts";
import { distinctFolders, hasPlugin } from "../platform/plugin-folders.ts";
import { fileNamesOurs, waitForRunningAdds } from "./plugin-users.ts";
import { applyChanges, clearDrafts, editChanges, type Change, type Edit } from "./changes.ts";
import type { Outcome } from "./install.ts";
import { COMMAND_LINK, isOurCommandLink, linkChanges } from "./links.ts";
import { withNodeLocked } from "./node-lock.ts";
import { unusedBuildChanges } from "./portable-builds.ts";
import { findSavedConfigs, handOverChanges, type SavedConfig } from "./saved-configs.ts";
import { microk8sConfigs } from "./sites/microk8s.ts";
import { openSite, type Request } from "./sites/find-site.ts";
import { readReceipt, RECEIPT_FILE, receiptChanges } from "./receipt.ts";
import { refusal, type Past, type Plan } from "./sites/site.ts";

export interface Uninstalled extends Outcome {
  /** The files for whose sake the executable stays. */
  readonly neededBy: readonly string[];
}

const allocatorOf = ({ path: file, before }: Edit): ReturnType<typeof allocatingPlugin> =>
  bestEffort(() => allocatingPlugin(parseConflist(file, before ?? "")));

const flannelDataDirs = (edits: readonly Edit[]): string[] =>
  edits.flatMap((edit) => allocatorOf(edit)?.dataDir ?? []).filter((folder) => path.isAbsolute(folder));

function otherConfigs(root: string, { edits, outOfReach = [] }: Plan, { originals }: Past): string[] {
  const restored = new Set(edits.map((edit) => targetOf(root, edit.path)));
  const folders = new Set([...configFolders(), ...edits.map((edit) => path.dirname(edit.path))]);
  const files = [
    ...[...folders].flatMap((folder) => configFilesIn(root, folder)),
    ...Object.keys(originals),
    ...microk8sConfigs(root),
  ];
  const others = [...new Set(files)].filter((file) => !restored.has(targetOf(root, file)) && fileNamesOurs(root, file));
  return [...outOfReach, ...others];
}

/** Where this program also stands in for host-local under that name. */
function aliases(root: string, executables: readonly string[]): string[] {
  return executables.flatMap((file) => {
    const alias = path.join(path.dirname(file), "host-local");
    return targetOf(root, alias) === targetOf(root, file) ? alias : [];
  });
}

const countPods = (saved: readonly SavedConfig[]): number => new Set(saved.map(({ containerId }) => containerId)).size;

function stepsForLeaks(saved: readonly SavedConfig[]): string[] {
  const count = countPods(saved.filter(({ state }) => state === "leaked"));
  const step =
    `The addresses of ${plural(count, "dead pod")} are still leased, and host-local will not take them back. ` +
    `To free them, run sweep from any copy of ${PROGRAM}.`;
  return count > 0 ? [step] : [];
}

function stepsToFinish(saved: readonly SavedConfig[], others: readonly string[]): string[] {
  const forPods =
    `The executable stays, because ${plural(countPods(saved), "pod")} got an address from it and must give it back there ` +
    `(see ${saved[0]?.file ?? ""}). Run uninstall again once those pods have been replaced. To see them: ${PROGRAM} list`;
  const forOthers = `The executable stays, because of ${others.join(", ")}. Run uninstall again once nothing there names it.`;
  return [...(saved.length > 0 ? [forPods] : []), ...(others.length > 0 ? [forOthers] : [])];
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

function stepsForLostKeys(edits: readonly Edit[]): string[] {
  return Object.entries(WITHOUT_KEY).flatMap(([key, effect]) => {
    const hasKey = (edit: Edit): boolean =>
      Object.entries(allocatorOf(edit)?.ipam ?? {}).some(
        ([written, value]) => written.toLowerCase() === key.toLowerCase() && [value].flat().some(Boolean),
      );
    const edit = edits.findLast((each) => each.before !== each.after && hasKey(each));
    return edit ? `host-local ignores "${key}" in ${edit.path}, and ${effect}.` : [];
  });
}

async function restoreNode(request: Request): Promise<Uninstalled> {
  const { root, cniBinDir, dryRun } = request;
  const site = openSite(request);
  const receipt = readReceipt(root);
  const { [site.live]: ownSettings = {}, ...settings } = receipt.settings;
  const past = { originals: { ...receipt.linkedOriginals, ...receipt.originals }, setKeys: Object.keys(ownSettings) };
  const plan = site.planUninstall(past);
  const folders = cniBinDir === undefined ? (bestEffort(() => site.pluginFolders()) ?? []) : [cniBinDir];
  const allFolders = distinctFolders(root, [...folders, ...receipt.executables.map((file) => path.dirname(file))]);
  const candidates = allFolders.map((folder) => path.join(folder, PROGRAM));
  const executables = candidates.filter((file) => hasEntry(root, file));
  const editing = [...(plan.link ? linkChanges(root, plan.link) : []), ...editChanges(root, plan.edits)];
  if (
    editing.length > 0 &&
    allFolders.length > 0 &&
    !allFolders.some((folder) => hasPlugin(root, folder, "host-local"))
  ) {
    throw refusal(`there is no host-local in ${allFolders.join(" or ")}, so no pod would start`, "put it back first");
  }

  const changes: Change[] = [];
  const make = async (some: readonly Change[]): Promise<unknown> =>
    dryRun ? changes.push(...some) : applyChanges(some, changes);
  if (!dryRun) {
    clearDrafts(
      root,
      [RECEIPT_FILE, COMMAND_LINK, plan.link?.path ?? [], candidates, plan.edits.map((edit) => edit.path)].flat(),
    );
  }
  await make(editing);

  const isQuiet = dryRun || executables.length === 0 || (await waitForRunningAdds());
  const saved = executables.length > 0 ? await findSavedConfigs(root, flannelDataDirs(plan.edits)) : [];
  const inUse = saved.filter(({ state }) => state === "inUse");
  const others = executables.length > 0 ? [...otherConfigs(root, plan, past), ...aliases(root, executables)] : [];
  const stays = !isQuiet || inUse.length + others.length > 0;
  const removal = (file: string): Change => ({
    action: "remove",
    path: file,
    apply: () => removeEntry(entryOf(root, file)),
  });
  if (!stays) {
    const unlinking = isOurCommandLink(root, candidates)
      ? linkChanges(root, { path: COMMAND_LINK, target: undefined })
      : [];
    const builds = allFolders.flatMap((folder) => unusedBuildChanges(root, folder, executables));
    await make([...handOverChanges(root, saved), ...unlinking, ...executables.map(removal), ...builds]);
  }

  const stillSwitched = (originals: Past["originals"]): Past["originals"] =>
    Object.fromEntries(
      Object.entries(originals).filter(([file]) => stays && !plan.edits.some((edit) => edit.path === file)),
    );
  const [originals, linkedOriginals] = [stillSwitched(receipt.originals), stillSwitched(receipt.linkedOriginals)];
  await make(
    receiptChanges(root, { ...receipt, originals, linkedOriginals, settings, executables: stays ? executables : [] }),
  );

  const steps = [
    ...plan.steps,
    ...stepsForLostKeys(plan.edits),
    ...stepsToFinish(inUse, others),
    ...stepsForLeaks(saved),
  ];
  if (!isQuiet) steps.push("The executable stays, because a pod is still being set up. Run uninstall again later.");
  return { platform: site.platform, changes, neededBy: [...inUse.map(({ file }) => file), ...others], steps };
}

export function uninstall(request: Request): Promise<Uninstalled> {
  return request.dryRun ? restoreNode(request) : withNodeLocked(request.root, () => restoreNode(request));
}
