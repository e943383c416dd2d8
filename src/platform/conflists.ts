// The network configs on the node.
import fs from "node:fs";
import path from "node:path";
import { parseConflist, type Conflist, type Plugin } from "./formats/conflist.ts";
import { messageOf } from "../core/errors.ts";
import { parseSubnetEnv, type SubnetEnv } from "./formats/subnet-env.ts";
import type { Seen } from "../rules/observations.ts";
import { bestEffort, listFolder, readBounded, underRoot, unlessAbsent } from "../host/files.ts";
import { DEFAULT_SUBNET_FILE, K3S_HOME, KUBELET_PODS, PLATFORMS } from "../host/known-paths.ts";

export const readNodeFile = (root: string, file: string): string => readBounded(underRoot(root, file)).text;

/** NETCONFPATH is cnitool's, and `k3sHome` is k3s's `data-dir`. */
export function configFolders(k3sHome = K3S_HOME): string[] {
  const usual = Object.values(PLATFORMS).map(({ configFolder }) => configFolder);
  const folders = [...(k3sHome === K3S_HOME ? [] : [`${k3sHome}/agent/etc/cni/net.d`]), ...usual];
  return [...new Set([process.env.NETCONFPATH || [], folders].flat())];
}

/** In the order in which a runtime tries them: the first one wins. */
export function configFilesIn(root: string, folder: string): string[] {
  const entries = unlessAbsent(() => fs.readdirSync(underRoot(root, folder), { withFileTypes: true })) ?? [];
  return entries
    .filter((entry) => /\.(conf|conflist|json)$/.test(entry.name) && !entry.isDirectory())
    .map(({ name }) => path.join(folder, name))
    .sort();
}

export function readConflist(root: string, file: string): Seen<Conflist> {
  try {
    return { value: parseConflist(file, readNodeFile(root, file)) };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

export const subnetFileOf = (flannel: Plugin): string => flannel.subnetFile || DEFAULT_SUBNET_FILE;

export const readSubnetEnv = (root: string, file: string): SubnetEnv => parseSubnetEnv(file, readNodeFile(root, file));

/** The kubelet's copies of a file of kube-flannel's ConfigMap. It refreshes them within a minute or two of an edit. */
export function flannelConfigMapFiles(root: string, name: string): string[] {
  return (bestEffort(() => listFolder(underRoot(root, KUBELET_PODS))) ?? [])
    .map((pod) => `${KUBELET_PODS}/${pod}/volumes/kubernetes.io~configmap/flannel-cfg/${name}`)
    .filter((file) => fs.existsSync(underRoot(root, file)));
}
