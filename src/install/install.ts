// The steps of `install`, in an order that leaves the node starting pods wherever they stop.
import path from "node:path";
import { SETTINGS_FILE, type NodeSettings } from "../core/config-settings.ts";
import type { Network } from "../core/config.ts";
import { messageOf } from "../core/errors.ts";
import { COMMIT, PROGRAM, VERSION } from "../core/versions.ts";
import { bestEffort } from "../host/files.ts";
import { findNetworks } from "../operator/networks.ts";
import { configFilesIn, configFolders, readNodeFile } from "../platform/conflists.ts";
import { existsOnNode, missingFolders } from "../platform/node-files.ts";
import {
  distinctFolders,
  hasPlugin,
  HOST_LOCAL,
  isThisProgram,
  OWN_PLUGIN_FOLDER,
} from "../platform/plugin-folders.ts";
import { askProgramVersion } from "../platform/plugin-version.ts";
import { applyChanges, clearDrafts, editChanges, removalOf, type Change } from "./changes.ts";
import { COMMAND_LINK, commandLinkChanges, obstacleToCommandLink } from "./command-link.ts";
import { assertRuns, executableChanges } from "./executable.ts";
import { countLeases, stepsForLeases, type LeaseCount } from "./leaks.ts";
import { withNodeLocked } from "./node-lock.ts";
import { loadPayload } from "./payload.ts";
import { pastOf, readReceipt, RECEIPT_FILE, receiptChanges, withoutEdits, type Receipt } from "./receipt.ts";
import { noneOf, settingsAfter, settingsFileEdit, type Settings } from "./settings.ts";
import { checkConfig, type ServedConfig } from "./sites/check-configs.ts";
import { openSite, type Request } from "./sites/find-site.ts";
import { findShadow } from "./sites/shadow.ts";
import { refusal, type Plan, type Site } from "./sites/site.ts";
import { keepStockChanges } from "./stock.ts";

export interface Outcome {
  readonly platform: Site["platform"];
  readonly changes: readonly Change[];
  readonly steps: readonly string[];
}

export interface Installed extends Outcome {
  /** The names of the networks that the plugin serves. */
  readonly networks: readonly string[];
  /** The one that pods use, with the settings that are in force. */
  readonly network: Network | undefined;
  readonly leases: LeaseCount | undefined;
  /** The file that the runtime calls. */
  readonly executable: string;
  readonly version: string;
  /** What that file said before, if it was another release. */
  readonly previousVersion: string | undefined;
  /** A path on the node by which to run the commands. */
  readonly command: string;
  /** The config that the runtime loads in place of one that the plugin serves. */
  readonly shadowedBy: string | undefined;
}

async function pluginFolderOf({ root, cniBinDir }: Request, site: Site): Promise<string> {
  if (cniBinDir !== undefined && !hasPlugin(root, cniBinDir, HOST_LOCAL)) {
    throw refusal(`there is no host-local in ${cniBinDir}`, "name the folder from which the runtime takes that plugin");
  }
  const folder = cniBinDir ?? (await site.pluginFolder());
  if (existsOnNode(root, folder)) return folder;
  throw refusal(`the CNI folder ${folder} does not exist`, "name the one in use with --cni-bin-dir DIR");
}

/** The live one first. The name host-local reaches every network that uses it, and an edit only its own file. */
function servedConfigs(root: string, { takesName, live }: Site, plan: Plan, settings: NodeSettings): ServedConfig[] {
  const folders = takesName ? (live === undefined ? configFolders() : [path.dirname(live)]) : [];
  const onDisk = folders.flatMap((folder) => configFilesIn(root, folder)).filter((file) => file !== plan.oldLink);
  const texts = new Map([
    ...onDisk.map((file) => [file, bestEffort(() => readNodeFile(root, file))] as const),
    ...plan.edits.map((edit) => [edit.path, edit.after] as const),
  ]);
  return [...texts]
    .sort(([one], [other]) => Number(other === live) - Number(one === live))
    .flatMap(([file, text = ""]) => checkConfig(root, file, text, settings));
}

function stepsForConfigs(served: readonly ServedConfig[], inSettingsFile: Settings): string[] {
  const faults = served.flatMap(({ faults }) => faults).map((fault) => `Correct this, or no pod starts: ${fault}.`);
  const beaten = served.flatMap(({ file, keys }) =>
    Object.keys(inSettingsFile)
      .filter((key) => keys.includes(key.toLowerCase()))
      .map((key) => `${file} has "${key}" too, which wins over --set. Remove it there, or at the source of that file.`),
  );
  return [...new Set([...faults, ...beaten])];
}

const union = (...lists: (readonly string[])[]): string[] => [...new Set(lists.flat())];

/** Notes what `uninstall` has to undo. Where the name is taken, the edits have undone an earlier release's. */
function withPlan(receipt: Receipt, site: Site, { edits, carried }: Plan, given: Settings): Receipt {
  const base = site.takesName ? withoutEdits(receipt, site, edits) : receipt;
  const file = site.takesName || site.live === undefined ? SETTINGS_FILE : site.live;
  const moved = site.takesName ? { ...receipt.settings[site.live ?? ""], ...carried } : {};
  const settings = { ...base.settings[file], ...moved, ...given };
  const originals = edits.flatMap(({ path: edited, original }) => (original ? [[edited, original] as const] : []));
  return {
    ...base,
    originals: { ...base.originals, ...Object.fromEntries(originals) },
    settings: Object.keys(settings).length > 0 ? { ...base.settings, [file]: settings } : base.settings,
  };
}

/** Pods do not need the command's link, so its failure is not the install's. Resolves to the reason. */
async function tryLinking(linking: readonly Change[], made: Change[]): Promise<string | undefined> {
  try {
    for (const change of linking) await change.apply();
    made.push(...linking);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

async function switchNode(request: Request, site: Site): Promise<Omit<Installed, "leases">> {
  const { root, dryRun, settings: named = {}, replaceSettings } = request;
  const { takesName, live = "" } = site;
  const earlier = readReceipt(root);
  const given = { ...noneOf(replaceSettings ? earlier.replaceable : []), ...named };
  const replaceable = replaceSettings ? Object.keys(named) : earlier.replaceable.filter((key) => !(key in named));
  const receipt = { ...earlier, replaceable };
  const remembered = receipt.settings[live] ?? {};
  const folder = await pluginFolderOf(request, site);
  const plan = site.planInstall({ given, remembered }, pastOf(receipt, site), folder);
  const setting = takesName
    ? settingsFileEdit(root, { ...plan.carried, ...given }, remembered)
    : settingsFileEdit(root, {});
  const served = servedConfigs(root, site, plan, settingsAfter(setting));

  const folders = distinctFolders(root, [folder, ...(site.laterFolders?.(folder) ?? [])]);
  const programs = folders.map((each) => path.join(each, PROGRAM));
  const executable = path.join(folder, takesName ? HOST_LOCAL : PROGRAM);
  // Wherever an older release has the name, it would go on serving.
  const namesakes = distinctFolders(root, [
    ...folders,
    OWN_PLUGIN_FOLDER,
    ...receipt.namesTaken.map((file) => path.dirname(file)),
  ])
    .map((each) => path.join(each, HOST_LOCAL))
    .filter((file) => file === executable || isThisProgram(root, file));
  const payload = await loadPayload(root);
  const placing = executableChanges(root, programs, payload);
  const naming = [
    ...(takesName ? await keepStockChanges(root, folder) : []),
    ...executableChanges(root, namesakes, payload).filter(
      (change) => !placing.some(({ path }) => path === change.path),
    ),
  ];
  const editing = [
    ...(plan.oldLink === undefined ? [] : [removalOf(root, plan.oldLink)]),
    ...editChanges(root, plan.edits),
  ];
  // An old k3s's first folder goes at the next upgrade.
  const target = path.join((site.platform === "k3s" && folders.at(-1)) || folder, PROGRAM);
  let obstacle = obstacleToCommandLink(root, [...programs, ...namesakes, ...receipt.executables]);
  const linking = obstacle === undefined ? commandLinkChanges(root, target) : [];

  const switching = [...editChanges(root, [setting]), ...naming, ...editing];
  const planned = [...placing, ...switching, ...linking];
  const noting = receiptChanges(root, {
    ...withPlan(receipt, site, plan, given),
    executables: union(receipt.executables, programs),
    namesTaken: union(receipt.namesTaken, takesName ? [executable] : []),
    folders: union(receipt.folders, ...planned.map((change) => missingFolders(root, path.dirname(change.path)))),
  });
  // A conflist's old text has to be on the disk before an edit, and stay there until the edit is undone.
  const changes = takesName ? [...placing, ...switching, ...noting] : [...placing, ...noting, ...switching];

  const replaced = [executable, path.join(folder, PROGRAM)].find(
    (file) => planned.some((change) => change.path === file) && isThisProgram(root, file),
  );
  const previousVersion = replaced && (await askProgramVersion(root, replaced));
  const edited = [plan.oldLink ?? [], plan.edits.map((edit) => edit.path)].flat();
  if (dryRun) changes.push(...linking);
  else {
    clearDrafts(root, [RECEIPT_FILE, SETTINGS_FILE, COMMAND_LINK, ...programs, ...namesakes, ...edited]);
    const isUntouched = (file: string): boolean => !placing.some((each) => each.path.startsWith(path.dirname(file)));
    for (const file of programs.filter(isUntouched)) await assertRuns(root, file);
    await applyChanges(changes, []);
    obstacle ??= await tryLinking(linking, changes);
  }

  const shadow = findShadow(root, site, edited, given);
  const command = obstacle === undefined ? COMMAND_LINK : target;
  const forCommand = obstacle && `${PROGRAM} is not put on the PATH (${obstacle}). In its place, type ${command}`;
  // Nomad's network has no config on the disk, and is known by its leases.
  const others = site.live === undefined ? (bestEffort(() => findNetworks({ root }, () => undefined)) ?? []) : [];
  return {
    platform: site.platform,
    changes,
    steps: [stepsForConfigs(served, takesName ? given : {}), plan.steps, shadow?.step ?? [], forCommand ?? []].flat(),
    networks: union([...served.map(({ network }) => network), ...others].map(({ name }) => name)),
    network: served[0]?.network,
    executable,
    version: `${VERSION} (commit ${COMMIT})`,
    previousVersion,
    command,
    shadowedBy: site.takesFirstConfig ? shadow?.file : undefined,
  };
}

export async function install(request: Request): Promise<Installed> {
  const run = async (): Promise<[Site, Omit<Installed, "leases">]> => {
    const site = openSite(request);
    return [site, await switchNode(request, site)];
  };
  const [site, outcome] = await (request.dryRun ? run() : withNodeLocked(request.root, run));
  const { network } = outcome;
  const leases = network && (await countLeases(request.root, network));
  const forLeases = network ? stepsForLeases(leases, network, site.restart) : [];
  return { ...outcome, leases, steps: [...outcome.steps, ...forLeases] };
}
