// The stock host-local, which is kept while this program has its name, and is given back by `uninstall`.
import fs from "node:fs";
import path from "node:path";
import { PROGRAM } from "../core/versions.ts";
import { PLUGIN_FOLDERS } from "../host/known-paths.ts";
import {
  entryOf,
  existsOnNode,
  hasEntry,
  linkTargetOf,
  removeEntry,
  renameEntry,
  replaceLink,
} from "../platform/node-files.ts";
import { HOST_LOCAL, isThisProgram } from "../platform/plugin-folders.ts";
import { askPluginVersions } from "../platform/plugin-version.ts";
import { removalOf, type Change } from "./changes.ts";
import { refusal } from "./sites/site.ts";

const TRIAL_FOLDER = `/run/${PROGRAM}-install`;

export const keptStockIn = (folder: string): string => path.join(folder, `${HOST_LOCAL}.stock`);

const runs = async (root: string, file: string): Promise<boolean> =>
  (await askPluginVersions(root, file)).problem === undefined;

/** A second name for the same entry, be it a file or a symlink. So it takes no space, and host-local is never missing. */
export async function keepStockChanges(root: string, folder: string): Promise<Change[]> {
  const [file, kept] = [path.join(folder, HOST_LOCAL), keptStockIn(folder)];
  if (!hasEntry(root, file) || isThisProgram(root, file)) return [];
  const isKept = hasEntry(root, kept);
  if (isKept && !(await runs(root, file))) return [];
  const apply = (): void => {
    removeEntry(entryOf(root, kept));
    fs.linkSync(entryOf(root, file), entryOf(root, kept));
  };
  return [{ action: isKept ? "update" : "create", path: kept, apply }];
}

/** On k3s one program is every plugin, and goes by the name under which it is run. */
async function runsAsHostLocal(root: string, file: string): Promise<boolean> {
  const link = `${TRIAL_FOLDER}/${HOST_LOCAL}`;
  replaceLink(entryOf(root, link), file);
  return runs(root, link).finally(() => fs.rmSync(entryOf(root, TRIAL_FOLDER), { recursive: true }));
}

/** The best first. After an upgrade the kept link leads into the old release, and bridge's link into the new one. */
function stockCandidates(root: string, folder: string): string[] {
  const kept = keptStockIn(folder);
  const renewed = linkTargetOf(root, path.join(folder, "bridge"))?.replace(/bridge$/, HOST_LOCAL);
  const isSameProgram = path.basename(renewed ?? "") === path.basename(linkTargetOf(root, kept) ?? kept);
  const elsewhere = PLUGIN_FOLDERS.map((other) => path.join(other, HOST_LOCAL));
  return [isSameProgram ? [renewed, kept] : [kept, renewed], elsewhere].flat().flatMap((candidate) => {
    const file = path.resolve(folder, candidate ?? "");
    return candidate !== undefined && existsOnNode(root, file) && !isThisProgram(root, file) ? candidate : [];
  });
}

/** Where an upgrade has already put a stock host-local back, that one stays. */
export function giveBackChanges(root: string, folder: string): Change[] {
  const [file, kept] = [path.join(folder, HOST_LOCAL), keptStockIn(folder)];
  const isMissing = !hasEntry(root, file) && hasEntry(root, kept);
  if (!isMissing && !isThisProgram(root, file)) return hasEntry(root, kept) ? [removalOf(root, kept)] : [];
  const noStock = refusal(
    `there is no stock ${HOST_LOCAL} that runs, to put in ${folder}`,
    "reinstall the CNI plugins, and run uninstall again",
  );
  const candidates = stockCandidates(root, folder);
  if (candidates.length === 0) throw noStock;
  const apply = async (): Promise<void> => {
    for (const candidate of candidates) {
      if (!(await runsAsHostLocal(root, path.resolve(folder, candidate)))) continue;
      if (candidate === kept) renameEntry(entryOf(root, kept), entryOf(root, file));
      else replaceLink(entryOf(root, file), candidate);
      removeEntry(entryOf(root, kept));
      return;
    }
    throw noStock;
  };
  return [{ action: "update", path: file, apply }];
}
