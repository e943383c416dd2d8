// Finds the platform that a run is about.
import { switchToOurs } from "../ipam-switch.ts";
import { configFilesIn, readNodeFile } from "../../platform/conflists.ts";
import { PLATFORMS, type PlatformName } from "../../host/known-paths.ts";
import type { Settings } from "../settings.ts";
import { conflistSite, rewriterOf } from "./conflist.ts";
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
  /** These two are absolute paths on the node. */
  readonly conflist?: string | undefined;
  readonly cniBinDir?: string | undefined;
  readonly settings?: Settings | undefined;
  readonly dryRun?: boolean | undefined;
}

/** microk8s 1.29 and later link /etc/cni/net.d to their own folder. What looks like kube-flannel is then microk8s. */
function platformBehind(root: string, name: PlatformName): PlatformName {
  const files = name === "flannel" ? configFilesIn(root, PLATFORMS.flannel.configFolder) : [];
  return files.map((file) => rewriterOf(root, file)).find(Boolean) ?? name;
}

function detect(root: string): PlatformName {
  const present = PLATFORM_NAMES.filter((name) => SITES[name].isHere(root));
  const found = [...new Set(present.map((name) => platformBehind(root, name)))];
  if (found.length > 1) throw refusal(`this node has files of ${found.join(" and of ")}`, "name the one that you mean");
  if (found[0] !== undefined) return found[0];
  const reason = "found no microk8s, k3s or kube-flannel on this node";
  const [file] = configFilesIn(root, PLATFORMS.flannel.configFolder);
  if (file === undefined) {
    throw refusal(reason, "name a network's config with --conflist FILE, or the node's / with --root");
  }
  // Where that file could not be switched either, its own refusal says more.
  switchToOurs(file, readNodeFile(root, file));
  throw refusal(reason, `for the network that it has, add --conflist ${file}`);
}

export function openSite({ root, platform, conflist }: Request): Site {
  if (conflist !== undefined) return conflistSite(root, conflist);
  return SITES[platform ? platformBehind(root, platform) : detect(root)].open(root);
}
