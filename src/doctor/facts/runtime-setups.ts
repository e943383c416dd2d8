// Where the node's runtime takes its network config and its plugins from, and what rewrites that config.
import path from "node:path";
import { bestEffort, listFolder, underRoot, unlessAbsent } from "../../host/files.ts";
import { K3S_HOME, PLATFORMS, type PlatformName } from "../../host/known-paths.ts";
import { MICROK8S_ARGS, nodeLaunches } from "../../platform/components.ts";
import { configFilesIn, readNodeFile } from "../../platform/conflists.ts";
import { parseContainerdConfig, type ContainerdConfig } from "../../platform/formats/containerd-config.ts";
import { flagValues } from "../../platform/formats/flag-words.ts";
import { k3sValue, type K3sConfig } from "../../platform/k3s-config.ts";
import { existsOnNode, targetOf } from "../../platform/node-files.ts";
import { attempt, merge, type Gathered } from "./gathered.ts";
import type { Given } from "./given.ts";

const KUBELET_PODS = "/var/lib/kubelet/pods";
const CONTAINERD_CONFIG = "/etc/containerd/config.toml";
const USUAL_PLUGIN_FOLDERS = [PLATFORMS.flannel.pluginFolder, "/usr/lib/cni", "/usr/libexec/cni"];

/** At each start the platform writes the config `name` anew: from `file`, or else from a text that has host-local. */
export interface Rewrite {
  readonly by: string;
  readonly name: string;
  readonly file: string | undefined;
}

export interface RuntimeSetup {
  /** Whose runtime it is. Undefined for cnitool, and for a k3s that uses a runtime of the operator's. */
  readonly runtime: PlatformName | undefined;
  readonly configFolder: string;
  /** The first one wins. */
  readonly configFiles: readonly string[];
  /** The runtime searches one of these lists of folders. */
  readonly pluginPaths: readonly (readonly string[])[];
  /** It is known to run the loopback plugin for each pod. */
  readonly callsLoopback: boolean;
  readonly rewrite?: Rewrite | undefined;
}

type Place = Omit<RuntimeSetup, "configFiles">;

function readContainerdConfig(root: string, file: string): ContainerdConfig[] {
  const text = unlessAbsent(() => readNodeFile(root, file));
  return text === undefined ? [] : [parseContainerdConfig(file, text)];
}

function pluginsOf(config: ContainerdConfig | undefined, usual: readonly string[]): Pick<Place, "pluginPaths"> {
  return { pluginPaths: config?.pluginFolders.length ? [config.pluginFolders] : usual.map((folder) => [folder]) };
}

function microk8sPlace(root: string): Place {
  const file = `${MICROK8S_ARGS}/flannel-template.conflist`;
  const containerd = bestEffort(() => readContainerdConfig(root, `${MICROK8S_ARGS}/containerd.toml`))?.[0];
  return {
    runtime: "microk8s",
    configFolder: PLATFORMS.microk8s.configFolder,
    ...pluginsOf(containerd, [PLATFORMS.microk8s.pluginFolder]),
    callsLoopback: true,
    rewrite: existsOnNode(root, file) ? { by: "microk8s", name: "flannel.conflist", file } : undefined,
  };
}

function k3sPlace(root: string, k3s: K3sConfig | undefined): Place {
  const home = k3s?.dataDir ?? K3S_HOME;
  const file = k3s && k3sValue(k3s, "flannel-cni-conf");
  const containerd = bestEffort(() => readContainerdConfig(root, `${home}/agent/etc/containerd/config.toml`))?.[0];
  return {
    runtime: k3s && k3sValue(k3s, "container-runtime-endpoint") !== undefined ? undefined : "k3s",
    configFolder: `${home}/agent/etc/cni/net.d`,
    ...pluginsOf(containerd, [`${home}/data/cni`, `${home}/data/current/bin`]),
    callsLoopback: containerd?.callsLoopback ?? false,
    rewrite: k3s && { by: "k3s", name: "10-flannel.conflist", file: file && path.resolve("/", file) },
  };
}

/** The configs of the running containerds that serve CRI. One that has no file runs with the defaults. */
function runningContainerds(root: string): ContainerdConfig[] {
  return nodeLaunches("containerd")
    .map(({ words }) => ["c", "config"].flatMap((flag) => flagValues(words, flag)).at(-1) ?? CONTAINERD_CONFIG)
    .map((file) => readContainerdConfig(root, file)[0] ?? parseContainerdConfig(file, ""))
    .filter(({ servesCri }) => servesCri);
}

/** The kubelet's copy of a file of kube-flannel's ConfigMap. */
export function flannelConfigMapFile(root: string, name: string): string | undefined {
  return (bestEffort(() => listFolder(underRoot(root, KUBELET_PODS))) ?? [])
    .map((pod) => `${KUBELET_PODS}/${pod}/volumes/kubernetes.io~configmap/flannel-cfg/${name}`)
    .find((copy) => existsOnNode(root, copy));
}

function plainPlace(root: string, containerd: ContainerdConfig | undefined, isRunning: boolean): Place {
  const file = flannelConfigMapFile(root, "cni-conf.json");
  return {
    runtime: "flannel",
    configFolder: containerd?.configFolder ?? PLATFORMS.flannel.configFolder,
    ...pluginsOf(containerd, USUAL_PLUGIN_FOLDERS),
    callsLoopback: isRunning && (containerd?.callsLoopback ?? false),
    rewrite: file === undefined ? undefined : { by: "kube-flannel's pod", name: "10-flannel.conflist", file },
  };
}

/** NETCONFPATH and CNI_PATH are cnitool's. */
function cnitoolPlaces({ pluginPaths }: Place): Place[] {
  const { NETCONFPATH: configFolder, CNI_PATH } = process.env;
  const named = CNI_PATH && [CNI_PATH.split(":").filter(Boolean)];
  return configFolder
    ? [{ runtime: undefined, configFolder, pluginPaths: named || pluginPaths, callsLoopback: false }]
    : [];
}

/** microk8s and k3s bring their own runtime and kubelet, which do not read /etc/cni/net.d. */
export function findRuntimeSetups({ root, network }: Given, k3s: K3sConfig | undefined): Gathered<RuntimeSetup> {
  const withConfigs = (place: Place): Gathered<RuntimeSetup> =>
    attempt(() => [{ ...place, configFiles: configFilesIn(root, place.configFolder) }].filter(hasConfig));
  const hasConfig = ({ configFiles }: RuntimeSetup): boolean => configFiles.length > 0;

  const running = attempt(() => runningContainerds(root));
  const onDisk = attempt(() => readContainerdConfig(root, CONTAINERD_CONFIG).filter(({ servesCri }) => servesCri));
  const place = plainPlace(root, running.values[0] ?? onDisk.values[0], running.values.length > 0);
  const plain = merge(withConfigs(place), { values: [], errors: [...running.errors, ...onDisk.errors] });
  const cnitool = merge(...cnitoolPlaces(place).map(withConfigs));
  const bundled = merge(withConfigs(microk8sPlace(root)), withConfigs(k3sPlace(root, k3s)));

  // From 1.29, microk8s makes /etc/cni/net.d a link to its own folder.
  const folderOf = ({ configFolder }: Place): string | undefined => bestEffort(() => targetOf(root, configFolder));
  const own = merge(cnitool, bundled);
  if (own.values.some((setup) => folderOf(setup) === folderOf(place))) return own;
  if (own.values.length === 0 || network !== undefined) return merge(own, plain);
  const areLeftovers = plain.values.length > 0 && nodeLaunches("kubelet").length > 0;
  return areLeftovers ? merge(cnitool, plain) : own;
}

/** Whether pods are wanted here now, so that a lack of any network config is a fault. */
export function awaitsConfig(root: string): boolean {
  const hasKubelet = ["kubelet", "kubelite", "k3s server", "k3s agent"].some((name) => nodeLaunches(name).length > 0);
  return hasKubelet && attempt(() => runningContainerds(root)).values.length > 0;
}
