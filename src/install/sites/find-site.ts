// Finds the platform that a run is about.
import path from "node:path";
import { configFilesIn } from "../../platform/conflists.ts";
import { MICROK8S_HOME, PLATFORMS, PLUGIN_FOLDERS, type PlatformName } from "../../host/known-paths.ts";
import { targetOf } from "../../platform/node-files.ts";
import { isOursAsHostLocal, OWN_PLUGIN_FOLDER } from "../../platform/plugin-folders.ts";
import { readReceipt } from "../receipt.ts";
import type { Settings } from "../settings.ts";
import { conflistSite, rewriterOf } from "./conflist.ts";
import { folderForAnyNetwork } from "./find-folder.ts";
import { hasK3s, k3sSite } from "./k3s.ts";
import { hasKubeFlannel, kubeFlannelSite } from "./kube-flannel.ts";
import { hasMicrok8s, microk8sSite } from "./microk8s.ts";
import { refusal, type Site } from "./site.ts";

const SITES: Record<PlatformName, { isHere: (root: string) => boolean; open: (root: string) => Site }> = {
  microk8s: { isHere: hasMicrok8s, open: microk8sSite },
  k3s: { isHere: hasK3s, open: k3sSite },
  flannel: { isHere: hasKubeFlannel, open: kubeFlannelSite },
};

export const PLATFORM_NAMES = Object.keys(SITES) as PlatformName[];

export interface Request {
  readonly root: string;
  readonly platform?: PlatformName | undefined;
  readonly asHostLocal?: boolean | undefined;
  /** These two are absolute paths on the node. */
  readonly conflist?: string | undefined;
  readonly cniBinDir?: string | undefined;
  readonly settings?: Settings | undefined;
  /** Removes each key that the last run with this flag gave, and that this run leaves out. */
  readonly replaceSettings?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
}

/** microk8s 1.29 and later link /etc/cni/net.d to their own folder. What looks like kube-flannel is then microk8s. */
function platformBehind(root: string, name: PlatformName): PlatformName {
  const files = name === "flannel" ? configFilesIn(root, PLATFORMS.flannel.configFolder) : [];
  return files.map((file) => rewriterOf(root, file)).find(Boolean) ?? name;
}

/** Any node at all. `folder` is where the name is known to have been taken. */
function anyNetworkSite(root: string, folder?: string): Site {
  const isSnaps = (inUse: string): boolean => targetOf(root, inUse).startsWith(`${targetOf(root, MICROK8S_HOME)}/`);
  const step = "Run install again after each refresh of the microk8s snap, which brings the stock host-local back.";
  return {
    platform: "host-local",
    takesName: true,
    takesFirstConfig: false,
    pluginFolder: async () => folder ?? folderForAnyNetwork(root),
    planInstall: (_, __, inUse) => ({ edits: [], steps: isSnaps(inUse) ? [step] : [] }),
    planUninstall: () => ({ edits: [], steps: [] }),
  };
}

function detect(root: string): Site {
  const present = PLATFORM_NAMES.filter((name) => SITES[name].isHere(root));
  const found = [...new Set(present.map((name) => platformBehind(root, name)))];
  if (found.length > 1) throw refusal(`this node has files of ${found.join(" and of ")}`, "name the one that you mean");
  if (found[0] !== undefined) return SITES[found[0]].open(root);
  const taken =
    readReceipt(root)
      .namesTaken.map((file) => path.dirname(file))
      .at(-1) ?? [OWN_PLUGIN_FOLDER, ...PLUGIN_FOLDERS].find((folder) => isOursAsHostLocal(root, [folder]));
  if (taken !== undefined) return anyNetworkSite(root, taken);
  throw refusal(
    "found no microk8s, k3s or kube-flannel on this node",
    "for any other network add --as-host-local or --conflist FILE, or give the node's / with --root",
  );
}

export function openSite({ root, platform, conflist, asHostLocal }: Request): Site {
  if (conflist !== undefined) return conflistSite(root, conflist);
  if (asHostLocal) return anyNetworkSite(root);
  return platform ? SITES[platformBehind(root, platform)].open(root) : detect(root);
}
