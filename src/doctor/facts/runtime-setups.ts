// Where the node's runtime takes its network config and its plugins from, and what rewrites that config.
import path from "node:path";
import { K3S_HOME, PLATFORMS, type PlatformName } from "../../host/known-paths.ts";
import { MICROK8S_ARGS, nodeLaunches } from "../../platform/components.ts";
import { configFilesIn, flannelConfigMapFiles } from "../../platform/conflists.ts";
import { containerdOf, type Containerd } from "../../platform/containerd.ts";
import { k3sValue, type K3sConfig } from "../../platform/k3s-config.ts";
import { existsOnNode, targetOf } from "../../platform/node-files.ts";
import { hasPlugin, HOST_LOCAL, OWN_PLUGIN_FOLDER } from "../../platform/plugin-folders.ts";
import { attemptEach, known, merge, type Gathered } from "./gathered.ts";
import type { Given } from "./given.ts";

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
  /** In the order in which the runtime takes them. */
  readonly configFiles: readonly string[];
  /** The runtime searches one of these lists of folders. */
  readonly pluginPaths: readonly (readonly string[])[];
  /** What containerd says that it has loaded. */
  readonly running?: Containerd["running"];
  readonly rewrite?: Rewrite | undefined;
}

/** Where the platform has things unless its containerd says otherwise. */
type Place = Omit<RuntimeSetup, "configFiles">;

function microk8sPlace(root: string): Place {
  const file = `${MICROK8S_ARGS}/flannel-template.conflist`;
  return {
    runtime: "microk8s",
    configFolder: PLATFORMS.microk8s.configFolder,
    pluginPaths: [[PLATFORMS.microk8s.pluginFolder]],
    rewrite: existsOnNode(root, file) ? { by: "microk8s", name: "flannel.conflist", file } : undefined,
  };
}

function k3sPlace(k3s: K3sConfig | undefined): Place {
  const home = k3s?.dataDir ?? K3S_HOME;
  const file = k3s && k3sValue(k3s, "flannel-cni-conf");
  return {
    runtime: k3s && k3sValue(k3s, "container-runtime-endpoint") !== undefined ? undefined : "k3s",
    configFolder: `${home}/agent/etc/cni/net.d`,
    pluginPaths: [[`${home}/data/cni`], [`${home}/data/current/bin`]],
    rewrite: k3s && { by: "k3s", name: "10-flannel.conflist", file: file && path.resolve("/", file) },
  };
}

function plainPlace(root: string): Place {
  const [file] = flannelConfigMapFiles(root, "cni-conf.json");
  const own = hasPlugin(root, OWN_PLUGIN_FOLDER, HOST_LOCAL) ? [OWN_PLUGIN_FOLDER] : [];
  return {
    runtime: "flannel",
    configFolder: PLATFORMS.flannel.configFolder,
    pluginPaths: [PLATFORMS.flannel.pluginFolder, "/usr/lib/cni", "/usr/libexec/cni"].map((folder) => [...own, folder]),
    rewrite: file === undefined ? undefined : { by: "kube-flannel's pod", name: "10-flannel.conflist", file },
  };
}

/** NETCONFPATH and CNI_PATH are cnitool's. */
function cnitoolPlaces({ pluginPaths }: Place): Place[] {
  const { NETCONFPATH: configFolder, CNI_PATH } = process.env;
  const named = CNI_PATH && [CNI_PATH.split(":").filter(Boolean)];
  return configFolder ? [{ runtime: undefined, configFolder, pluginPaths: named || pluginPaths }] : [];
}

/** microk8s and k3s bring their own runtime and kubelet, which do not read /etc/cni/net.d. */
export async function findRuntimeSetups(
  { root, network }: Given,
  k3s: K3sConfig | undefined,
  containerds: readonly Containerd[],
): Promise<Gathered<RuntimeSetup>> {
  const asked = async (platform: PlatformName, usual: Place): Promise<Gathered<Place>> => {
    try {
      const said = await containerdOf(root, platform, containerds, k3s?.dataDir);
      return known([said ? { ...usual, ...said, pluginPaths: [said.pluginFolders] } : usual]);
    } catch (error) {
      return { values: [usual], errors: [error] };
    }
  };
  const withConfigs = (places: Gathered<Place>): Gathered<RuntimeSetup> =>
    attemptEach(places, (place) => {
      const configFiles = configFilesIn(root, place.configFolder);
      return configFiles.length > 0 ? [{ ...place, configFiles }] : [];
    });
  const plainPlaces = await asked("flannel", plainPlace(root));
  const plain = withConfigs(plainPlaces);
  const cnitool = withConfigs(known(plainPlaces.values.flatMap(cnitoolPlaces)));
  const bundled = withConfigs(merge(await asked("microk8s", microk8sPlace(root)), await asked("k3s", k3sPlace(k3s))));

  // From 1.29, microk8s makes /etc/cni/net.d a link to its own folder.
  const folderOf = ({ configFolder }: Place): string => targetOf(root, configFolder);
  const own = merge(cnitool, bundled);
  if (own.values.some((setup) => plain.values.map(folderOf).includes(folderOf(setup)))) return own;
  if (own.values.length === 0 || network !== undefined) return merge(own, plain);
  const areLeftovers = plain.values.length > 0 && nodeLaunches("kubelet").length > 0;
  return areLeftovers ? merge(cnitool, plain) : own;
}
