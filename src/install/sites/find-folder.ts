// The folder from which the runtime takes host-local. A wrong guess could stop every pod, so none is made.
import path from "node:path";
import { messageOf } from "../../core/errors.ts";
import { K3S_HOME, MICROK8S_HOME, PLATFORMS, PLUGIN_FOLDERS, type PlatformName } from "../../host/known-paths.ts";
import { configFilesIn, readConflist } from "../../platform/conflists.ts";
import { askRunningContainerds, containerdOf, type Containerd } from "../../platform/containerd.ts";
import { allocatingPlugin } from "../../platform/formats/conflist.ts";
import { targetOf } from "../../platform/node-files.ts";
import { distinctFolders, hasPlugin, HOST_LOCAL, OWN_PLUGIN_FOLDER } from "../../platform/plugin-folders.ts";
import { refusal } from "./site.ts";

const NAME_IT = "name the folder that the runtime uses with --cni-bin-dir DIR";

const homeOf = (file: string): string | undefined => [MICROK8S_HOME, K3S_HOME].find((home) => file.startsWith(home));

const folderOf = (root: string, containerd: Containerd | undefined): string | undefined =>
  containerd?.pluginFolders.find((folder) => hasPlugin(root, folder, HOST_LOCAL)) ?? containerd?.pluginFolders[0];

async function askContainerd(root: string, platform: PlatformName, k3sHome?: string): Promise<Containerd | undefined> {
  return containerdOf(root, platform, await askRunningContainerds(root), k3sHome).catch((error: unknown) => {
    throw refusal(messageOf(error), `correct that file, or ${NAME_IT}`);
  });
}

/** Undefined when the platform has no containerd to ask. */
export const platformsFolder = async (root: string, name: PlatformName, home?: string): Promise<string | undefined> =>
  folderOf(root, await askContainerd(root, name, home));

function usualFolderWith(root: string, plugin: string, home: string | undefined): string {
  const holding = distinctFolders(root, PLUGIN_FOLDERS).filter((folder) => hasPlugin(root, folder, plugin));
  const nearby = holding.filter((folder) => homeOf(folder) === home);
  const candidates = nearby.length > 0 ? nearby : holding;
  const [first] = candidates;
  if (first !== undefined && (candidates.length === 1 || first === PLATFORMS.k3s.pluginFolder)) return first;
  const where = first === undefined ? "none of the usual folders" : candidates.join(" and in ");
  throw refusal(`the plugin ${plugin} is in ${where}`, NAME_IT);
}

/** The containerd that loads such a config. A stopped one may be left over, so it counts only if it has the plugin. */
async function readersFolder(
  root: string,
  isWanted: (configFolder: string) => boolean,
  plugin: string,
): Promise<string | undefined> {
  const running = (await askRunningContainerds(root)).filter(({ configFolder }) => isWanted(configFolder));
  const folders = distinctFolders(
    root,
    running.flatMap((containerd) => folderOf(root, containerd) ?? []),
  );
  if (folders.length > 1) throw refusal(`the runtimes take their plugins from ${folders.join(" and ")}`, NAME_IT);
  if (folders.length > 0) return folders[0];
  const stopped = await askContainerd(root, "flannel");
  const hasIt = stopped?.pluginFolders.some((folder) => hasPlugin(root, folder, plugin));
  return stopped && hasIt && isWanted(stopped.configFolder) ? folderOf(root, stopped) : undefined;
}

export async function folderForConflist(root: string, file: string): Promise<string> {
  const conflist = readConflist(root, file).value;
  const caller = (conflist && allocatingPlugin(conflist)?.type) ?? HOST_LOCAL;
  const holdsFile = (folder: string): boolean => targetOf(root, folder) === targetOf(root, path.dirname(file));
  return (await readersFolder(root, holdsFile, caller)) ?? usualFolderWith(root, caller, homeOf(file));
}

export async function folderForAnyNetwork(root: string): Promise<string> {
  if (hasPlugin(root, OWN_PLUGIN_FOLDER, HOST_LOCAL)) return OWN_PLUGIN_FOLDER;
  const hasConfig = (folder: string): boolean => configFilesIn(root, folder).length > 0;
  const bundled = [PLATFORMS.microk8s.configFolder, PLATFORMS.k3s.configFolder].find(hasConfig) ?? "";
  return (await readersFolder(root, hasConfig, HOST_LOCAL)) ?? usualFolderWith(root, HOST_LOCAL, homeOf(bundled));
}
