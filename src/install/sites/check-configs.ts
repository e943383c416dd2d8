// Reads the configs that the plugin is about to serve, as the plugin, the runtime and flannel will.
import type { NodeSettings } from "../../core/config-settings.ts";
import type { Network } from "../../core/config.ts";
import { messageOf } from "../../core/errors.ts";
import { CNI_VERSIONS, PROGRAM } from "../../core/versions.ts";
import { bestEffort, unlessAbsent } from "../../host/files.ts";
import { readSubnetEnv, subnetFileOf } from "../../platform/conflists.ts";
import {
  allocatingPlugin,
  ipamConfigOf,
  parseConflist,
  type Conflist,
  type Plugin,
} from "../../platform/formats/conflist.ts";
import { hasBom } from "../../platform/formats/edited-file.ts";
import { refusal } from "./site.ts";

export interface ServedConfig {
  readonly file: string;
  readonly network: Network;
  /** The keys of its `ipam`, in lower case. */
  readonly keys: readonly string[];
  /** What stops pods with host-local too, and so is no reason to refuse. */
  readonly faults: readonly string[];
}

/** The plugin must never be given a config that it would reject. */
function networkOf(root: string, file: string, conflist: Conflist, plugin: Plugin, settings: NodeSettings): Network {
  if (conflist.cniVersion && !CNI_VERSIONS.some((version) => version === conflist.cniVersion)) {
    throw refusal(`${file} has cniVersion ${conflist.cniVersion}`, `${PROGRAM} speaks ${CNI_VERSIONS.join(", ")}`);
  }
  const subnets = bestEffort(() => readSubnetEnv(root, subnetFileOf(plugin)).subnets) ?? [];
  try {
    return ipamConfigOf(conflist, plugin, subnets, settings);
  } catch (error) {
    throw refusal(`${file}: ${PROGRAM} would reject this config (${messageOf(error)})`, "correct it first");
  }
}

/** Nothing for a config that has another IPAM, or that no runtime can read. */
export function checkConfig(root: string, file: string, text: string, settings: NodeSettings): ServedConfig[] {
  const conflist = bestEffort(() => parseConflist(file, text));
  const plugin = conflist && allocatingPlugin(conflist);
  if (!plugin) return [];
  const faults = hasBom(text) ? [`${file} starts with a byte order mark, which runtimes refuse`] : [];
  try {
    if (plugin.type === "flannel") unlessAbsent(() => readSubnetEnv(root, subnetFileOf(plugin)));
  } catch (error) {
    faults.push(messageOf(error));
  }
  const keys = Object.keys(plugin.ipam ?? {}).map((key) => key.toLowerCase());
  return [{ file, network: networkOf(root, file, conflist, plugin, settings), keys, faults }];
}
