// The steps of `install`, in an order that leaves the node starting pods wherever they stop.
import path from "node:path";
import type { Network } from "../core/config.ts";
import { messageOf } from "../core/errors.ts";
import { COMMIT, PROGRAM, VERSION } from "../core/versions.ts";
import { existsOnNode } from "../platform/node-files.ts";
import { hasPlugin } from "../platform/plugin-folders.ts";
import { askProgramVersion } from "../platform/plugin-version.ts";
import { applyChanges, clearDrafts, editChanges, type Change } from "./changes.ts";
import { assertRuns, executableChanges } from "./executable.ts";
import { countLeases, stepsForLeases, type LeaseCount } from "./leaks.ts";
import { COMMAND_LINK, linkChanges, obstacleToCommandLink } from "./links.ts";
import { withNodeLocked } from "./node-lock.ts";
import { loadPayload } from "./payload.ts";
import { checkConfigs } from "./sites/check-configs.ts";
import { openSite, type Request } from "./sites/find-site.ts";
import { readReceipt, RECEIPT_FILE, receiptChanges, type Receipt } from "./receipt.ts";
import { findShadow } from "./sites/shadow.ts";
import { refusal, type Plan, type Site } from "./sites/site.ts";

export interface Outcome {
  readonly platform: Site["platform"];
  readonly changes: readonly Change[];
  readonly steps: readonly string[];
}

export interface Installed extends Outcome {
  readonly leases: LeaseCount | undefined;
  /** The file that the runtime calls. */
  readonly executable: string;
  readonly version: string;
  /** What that file said before, if it was another. */
  readonly previousVersion: string | undefined;
  /** A path on the node by which to run the commands. */
  readonly command: string;
  /** The config that the runtime loads in place of the one that was switched. */
  readonly shadowedBy: string | undefined;
}

function missingFolders(root: string, file: string): string[] {
  const folder = path.dirname(file);
  return existsOnNode(root, folder) ? [] : [folder, ...missingFolders(root, folder)];
}

function extendReceipt(
  root: string,
  receipt: Receipt,
  executables: string[],
  { edits, link }: Plan,
  changes: readonly Change[],
): Receipt {
  const known = new Map(Object.entries({ ...receipt.linkedOriginals, ...receipt.originals }));
  for (const { path: file, original } of edits) if (original !== undefined) known.set(file, original);
  const made = changes.flatMap((change) => missingFolders(root, change.path));
  return {
    ...receipt,
    originals: Object.fromEntries([...known].filter(([file]) => file !== link?.target)),
    linkedOriginals: Object.fromEntries([...known].filter(([file]) => file === link?.target)),
    executables: [...new Set([...receipt.executables, ...executables])],
    folders: [...new Set([...receipt.folders, ...made])],
  };
}

function executablesOf({ root, cniBinDir }: Request, site: Site): [string, ...string[]] {
  const [folder = "", ...others] = cniBinDir === undefined ? site.pluginFolders() : [cniBinDir];
  if (cniBinDir !== undefined && !hasPlugin(root, cniBinDir, "host-local")) {
    throw refusal(`there is no host-local in ${cniBinDir}`, "name the folder from which the runtime takes that plugin");
  }
  if (!existsOnNode(root, folder)) {
    throw refusal(`the CNI folder ${folder} does not exist`, "name the one in use with --cni-bin-dir DIR");
  }
  return [path.join(folder, PROGRAM), ...others.map((other) => path.join(other, PROGRAM))];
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

type Switched = Omit<Installed, "leases"> & { readonly site: Site; readonly network: Network | undefined };

async function switchNode(request: Request): Promise<Switched> {
  const { root, dryRun, settings: given = {} } = request;
  const site = openSite(request);
  const receipt = readReceipt(root);
  const remembered = receipt.settings[site.live] ?? {};
  const plan = site.planInstall({ given, remembered });
  const files = plan.edits.map((edit) => edit.path);
  const checked = checkConfigs(root, plan.edits);
  const executables = executablesOf(request, site);
  const [executable] = executables;

  const payload = await loadPayload(root);
  const placing = executables.flatMap((file) => executableChanges(root, file, payload));
  const editing = [...editChanges(root, plan.edits), ...(plan.link ? linkChanges(root, plan.link) : [])];
  // An old k3s's first folder goes at the next upgrade.
  const target = site.platform === "k3s" ? executables.at(-1) : executable;
  let obstacle = obstacleToCommandLink(root, [...executables, ...receipt.executables]);
  const linking = obstacle === undefined ? linkChanges(root, { path: COMMAND_LINK, target }) : [];
  const planned = [...placing, ...editing, ...linking];
  const hasGiven = Object.keys(given).length > 0;
  const settings = hasGiven ? { ...receipt.settings, [site.live]: { ...remembered, ...given } } : receipt.settings;
  const extended = extendReceipt(root, { ...receipt, settings }, executables, plan, planned);
  const noting = planned.length > 0 || hasGiven ? receiptChanges(root, extended) : [];

  const isUpgrade = placing.some((change) => change.path === executable && change.action === "update");
  const previousVersion = isUpgrade ? await askProgramVersion(root, executable) : undefined;
  const changes = [...placing, ...noting, ...editing];
  if (dryRun) changes.push(...linking);
  else {
    clearDrafts(root, [RECEIPT_FILE, COMMAND_LINK, plan.link?.path ?? [], executables, files].flat());
    const isUntouched = (file: string): boolean => !placing.some((each) => each.path.startsWith(path.dirname(file)));
    for (const file of executables.filter(isUntouched)) await assertRuns(root, file);
    await applyChanges(changes, []);
    obstacle ??= await tryLinking(linking, changes);
  }

  const shadow = plan.link?.target === undefined ? findShadow(root, site, files, given) : undefined;
  const forCommand = `${PROGRAM} is not put on the PATH (${obstacle ?? ""}). In its place, type ${executable}`;
  return {
    platform: site.platform,
    changes,
    steps: [checked.steps, plan.steps, shadow?.step ?? [], obstacle === undefined ? [] : forCommand].flat(),
    executable,
    version: `${VERSION} (commit ${COMMIT})`,
    previousVersion,
    command: obstacle === undefined ? COMMAND_LINK : executable,
    shadowedBy: site.takesFirstConfig ? shadow?.file : undefined,
    site,
    network: checked.network,
  };
}

export async function install(request: Request): Promise<Installed> {
  const run = (): Promise<Switched> => switchNode(request);
  const { site, network, ...outcome } = await (request.dryRun ? run() : withNodeLocked(request.root, run));
  const leases = network && (await countLeases(request.root, network));
  const forLeases = network && leases ? stepsForLeases(leases, network, site.restart) : [];
  return { ...outcome, leases, steps: [...outcome.steps, ...forLeases] };
}
