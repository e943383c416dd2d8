// The networks that the node's configs describe, with flannel's subnet and the bridge of each.
import fs from "node:fs";
import * as z from "zod/mini";
import { isCanonical, type Cidr } from "../../core/address.ts";
import { SETTING_NAMES } from "../../core/config-settings.ts";
import type { Config } from "../../core/config.ts";
import { PROGRAM } from "../../core/versions.ts";
import { bestEffort, isAbsence, listFolder, underRoot } from "../../host/files.ts";
import { PLATFORMS } from "../../host/known-paths.ts";
import { readNodeSettings } from "../../host/settings-file.ts";
import type { NetworkFilter } from "../../operator/networks.ts";
import { microk8sRunsFlannel } from "../../platform/components.ts";
import { configFilesIn, configFolders, readConflist, readSubnetEnv, subnetFileOf } from "../../platform/conflists.ts";
import {
  allocatingPlugin,
  ipamConfigOf,
  ipamTypeOf,
  takesNodeSubnets,
  type Conflist,
  type Plugin,
} from "../../platform/formats/conflist.ts";
import type { SubnetEnv } from "../../platform/formats/subnet-env.ts";
import { storePaths } from "../../store/paths.ts";
import { attemptEach, known, type Gathered } from "./gathered.ts";
import type { Winner } from "./winners.ts";

const switchSchema = z.catch(z.nullish(z.boolean()), undefined);
const wiringSchema = z.object({
  isGateway: switchSchema,
  isDefaultGateway: switchSchema,
  forceAddress: switchSchema,
  vlan: z.catch(z.nullish(z.number()), undefined),
  master: z.catch(z.nullish(z.string()), undefined),
  linkInContainer: switchSchema,
});

export interface PodNetwork {
  /** Undefined, like `file`, while there is a subnet.env and no config yet. */
  readonly name: string | undefined;
  readonly file: string | undefined;
  readonly plugin: Plugin;
  /** This program allocates its addresses, under either name. */
  readonly isOurs: boolean;
  /** The runtime does not use it for new pods, and it has no leases. */
  readonly isIdle: boolean;
  /** Undefined when it is not valid. */
  readonly config: Config | undefined;
  readonly flannel: { readonly file: string; readonly env?: SubnetEnv; readonly error?: unknown } | undefined;
  /** The node is its pods' gateway. Otherwise they sit on the LAN, as with macvlan. */
  readonly isRouted: boolean;
  readonly bridge: string | undefined;
  /** The node's interface, of which each pod gets a child. */
  readonly master: string | undefined;
  readonly vlan: number;
  readonly forcesAddress: boolean;
  /** The later configs that name the same bridge. They are not listed on their own. */
  readonly bridgeSharers: readonly PodNetwork[];
}

/** Each with its subnet's prefix, as the bridge gets it. */
export const gatewaysOf = ({ config }: PodNetwork): Cidr[] =>
  (config?.rangeSets.flat() ?? []).map(({ gateway, subnet }) => ({ ...subnet, address: gateway }));

/** Where flannel saves each pod's delegate config. */
export const flannelDataDirOf = ({ dataDir }: Plugin): string => dataDir || PLATFORMS.flannel.flannelDataDir;

/** The config as its IPAM reads it. host-local ignores our keys, whatever they hold. */
export function configAsRead(
  root: string,
  conflist: Conflist,
  plugin: Plugin,
  subnets: readonly Cidr[],
  isOurs: boolean,
): Config {
  if (isOurs) return ipamConfigOf(conflist, plugin, subnets, readNodeSettings(root));
  const isOwnKey = (key: string): boolean => SETTING_NAMES.some((own) => own.toLowerCase() === key.toLowerCase());
  const ipam = Object.fromEntries(Object.entries(plugin.ipam ?? {}).filter(([key]) => !isOwnKey(key)));
  return ipamConfigOf(conflist, { ...plugin, ipam }, subnets);
}

function readFlannel(root: string, plugin: Plugin): PodNetwork["flannel"] {
  const file = subnetFileOf(plugin);
  try {
    return { file, env: readSubnetEnv(root, file) };
  } catch (error) {
    // Calico does not read the file, and may run with no flanneld.
    return plugin.type !== "flannel" && isAbsence(error) ? undefined : { file, error };
  }
}

function describe(root: string, file: string | undefined, conflist: Conflist, winner?: Winner): PodNetwork[] {
  const plugin = allocatingPlugin(conflist);
  if (!plugin) return [];
  const flannel = takesNodeSubnets(plugin) ? readFlannel(root, plugin) : undefined;
  const { type, delegate } = plugin;
  const main = type === "flannel" ? { isGateway: true, ...delegate, type: delegate?.type || "bridge" } : plugin;
  const { isGateway, isDefaultGateway, forceAddress, vlan, master, linkInContainer } = wiringSchema.parse(main);
  const isBridge = main.type === "bridge";
  const hasMaster = ["macvlan", "ipvlan", "vlan"].includes(main.type) && !linkInContainer;
  const isOurs = ipamTypeOf(plugin) === PROGRAM || (winner?.isDisguised ?? false);
  const config = bestEffort(() => configAsRead(root, conflist, plugin, flannel?.env?.subnets ?? [], isOurs));
  const hasLeases = config && bestEffort(() => listFolder(storePaths(root, config).leases).some(isCanonical));
  return [
    {
      name: file && conflist.name,
      file,
      plugin,
      isOurs,
      isIdle: file !== undefined && !winner && !hasLeases,
      config,
      flannel,
      isRouted: main.type === "ptp" || (isBridge && Boolean(isGateway || isDefaultGateway)),
      bridge: isBridge ? main.bridge || "cni0" : undefined,
      master: (hasMaster && master) || undefined,
      vlan: vlan ?? 0,
      forcesAddress: forceAddress ?? false,
      bridgeSharers: [],
    },
  ];
}

/** flanneld can run before any config names it. */
function unconfiguredFlannels(root: string): PodNetwork[] {
  const platforms = Object.values(PLATFORMS).filter((each) => each !== PLATFORMS.microk8s || microk8sRunsFlannel(root));
  return [...new Set(platforms.map(({ subnetFile }) => subnetFile))]
    .filter((subnetFile) => fs.existsSync(underRoot(root, subnetFile)))
    .flatMap((subnetFile) =>
      describe(root, undefined, { name: "flannel", plugins: [{ type: "flannel", subnetFile }] }),
    );
}

/** The winners' come first. A losing config of flannel's, or with a winner's name, is a leftover. */
export function readPodNetworks(
  { root, network: onlyName }: NetworkFilter,
  winners: readonly Winner[],
  k3sHome: string | undefined,
): Gathered<PodNetwork> {
  const folders = new Set([...winners.map(({ setup }) => setup.configFolder), ...configFolders(k3sHome)]);
  const others = attemptEach(known([...folders]), (folder) =>
    configFilesIn(root, folder).flatMap((file) => {
      const conflist = readConflist(root, file).value;
      const isLeftover = (network: PodNetwork): boolean =>
        takesNodeSubnets(network.plugin) && network.name !== onlyName;
      return conflist ? describe(root, file, conflist).filter((network) => !isLeftover(network)) : [];
    }),
  );
  const all = [
    ...winners.flatMap((winner) => describe(root, winner.file, winner.conflist, winner)),
    ...(winners.length > 0 || onlyName !== undefined ? [] : unconfiguredFlannels(root)),
    ...others.values,
  ].filter(({ name }, index, list) => name === undefined || list.findIndex((other) => other.name === name) === index);

  const onBridgeOf = (network: PodNetwork): PodNetwork[] =>
    all.filter((other) => other === network || (network.bridge !== undefined && other.bridge === network.bridge));
  const values = all
    .filter((network) => (onlyName === undefined ? onBridgeOf(network)[0] === network : network.name === onlyName))
    .map((network) => ({
      ...network,
      isIdle: network.isIdle && onlyName === undefined,
      bridgeSharers: onBridgeOf(network).filter((other) => other !== network),
    }));
  return { values, errors: others.errors };
}
