// A runtime's network config file: a conflist, or the single plugin of a .conf.
import * as z from "zod/mini";
import type { Cidr } from "../../core/address.ts";
import type { NodeSettings } from "../../core/config-settings.ts";
import { readConfig, type Config } from "../../core/config.ts";
import { parseEditedJson } from "./edited-file.ts";
import { ErrorCode, Failure } from "../../core/errors.ts";
import { parseGoJson } from "../../core/go-json.ts";
import { formatSubnet } from "../../core/subnets.ts";
import { PROGRAM } from "../../core/versions.ts";

/** Go decodes a plugin's entry into a struct, whose keys match in any letter case. */
const STRUCT_KEYS = [
  ...["type", "ipam", "capabilities", "delegate", "subnetFile", "dataDir", "delegates", "clusterNetwork"],
  ...["bridge", "isGateway", "isDefaultGateway", "forceAddress", "vlan", "master", "linkInContainer"],
];

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function respelt(value: unknown, keys: readonly string[]): unknown {
  const usual = (key: string): string => keys.find((known) => known.toLowerCase() === key.toLowerCase()) ?? key;
  return isObject(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [usual(key), item])) : value;
}

function withUsualKeys(entry: unknown): unknown {
  const plugin = respelt(entry, STRUCT_KEYS);
  if (!isObject(plugin)) return plugin;
  // flannel looks for "type" as it is spelt, and hands the other keys of its delegate on.
  const [key, keys] = plugin.type === "flannel" ? ["delegate", STRUCT_KEYS.slice(2)] : ["ipam", ["type"]];
  return key in plugin ? { ...plugin, [key]: respelt(plugin[key], keys) } : plugin;
}

const pluginSchema = z.looseObject({
  type: z.string(),
  ipam: z.nullish(z.looseObject({ type: z.nullish(z.string()) })),
  capabilities: z.nullish(z.record(z.string(), z.nullable(z.boolean()))),
  /** These are flannel's. */
  delegate: z.nullish(z.looseObject({ type: z.nullish(z.string()), bridge: z.nullish(z.string()) })),
  subnetFile: z.nullish(z.string()),
  dataDir: z.nullish(z.string()),
  /** The bridge plugin's. */
  bridge: z.nullish(z.string()),
});

const conflistSchema = z.object({
  name: z.string(),
  cniVersion: z.nullish(z.string()),
  plugins: z.array(z.pipe(z.transform(withUsualKeys), pluginSchema)),
});

export type Plugin = z.output<typeof pluginSchema>;
export type Conflist = z.output<typeof conflistSchema>;

function asList(value: unknown): unknown {
  const single = respelt(value, ["type", "name", "cniVersion"]);
  return isObject(single) && !("plugins" in single) && "type" in single ? { ...single, plugins: [single] } : value;
}

/** Takes more than a runtime does: `runtimeObjection` tells the rest. */
export function parseConflist(file: string, text: string): Conflist {
  const parsed = conflistSchema.safeParse(asList(parseEditedJson(file, text)));
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  const expected = issue?.code === "invalid_type" ? `of type ${issue.expected}` : "valid";
  throw new Failure(
    ErrorCode.invalidConfig,
    `${file}: ${issue?.path.join(".") || "its content"} is missing or not ${expected}`,
  );
}

/** Why no pod can start with a text that `parseConflist` takes, once it is in the runtime's folder under this name. */
export function runtimeObjection(name: string, text: string): string | undefined {
  const value = parseEditedJson(name, text);
  const isList = isObject(value) && "plugins" in value;
  if (isList && !name.endsWith(".conflist")) return 'it has "plugins", which only a file named *.conflist may have';
  if (!isList && name.endsWith(".conflist")) return 'it has no "plugins", which a file named *.conflist must have';
  const { plugins } = parseConflist(name, text);
  if (plugins.every(({ type }) => type === "loopback")) return "it has no plugin that connects a pod";
  const { delegate } = plugins.find(({ type }) => type === "flannel") ?? {};
  const barred = ["ipam", "name"].find((key) => key in (delegate ?? {}));
  return barred && `flannel does not allow "${barred}" inside "delegate"`;
}

/** flannel calls host-local unless it is told otherwise. */
export function ipamTypeOf({ type, ipam }: Plugin): string | undefined {
  return ipam?.type || (type === "flannel" ? "host-local" : undefined);
}

/** The plugin of the chain whose addresses come from host-local or from us. */
export function allocatingPlugin({ plugins }: Conflist): Plugin | undefined {
  return plugins.find((plugin) => ["host-local", PROGRAM].includes(ipamTypeOf(plugin) ?? ""));
}

const PLAIN_CALLERS = "bridge ptp macvlan ipvlan vlan host-device dummy tap flannel calico sriov ovs".split(" ");

/** It is known to run whatever program `ipam.type` names. Others, such as Antrea, go by the name and fill in a range. */
export const runsAnyIpam = ({ type }: Plugin): boolean => PLAIN_CALLERS.includes(type);

const POD_CIDR = /"usePodCidr(IPv6)?"/gi;

/** Calico puts the node's podCIDR in the place of `usePodCidr`, but only for an IPAM named host-local. */
export const usesPodCidr = ({ type, ipam }: Plugin): boolean =>
  type === "calico" && ipam?.type === "host-local" && JSON.stringify(ipam).search(POD_CIDR) >= 0;

/** Under Canal, flanneld writes the node's podCIDR to subnet.env. */
export const takesNodeSubnets = (plugin: Plugin): boolean => plugin.type === "flannel" || usesPodCidr(plugin);

function ipamWithSubnets(plugin: Plugin, subnets: readonly Cidr[]): unknown {
  const withRanges = (cidrs: readonly Cidr[]): object => ({
    ...plugin.ipam,
    subnet: undefined,
    ranges: cidrs.map((cidr) => [{ subnet: formatSubnet(cidr) }]),
  });
  if (plugin.type === "flannel") return withRanges(subnets);
  if (!usesPodCidr(plugin)) return plugin.ipam;
  const filled = JSON.stringify(plugin.ipam).replace(POD_CIDR, (word, ipv6?: string) => {
    const subnet = subnets.find(({ address }) => address.family === (ipv6 ? 6 : 4));
    return subnet ? JSON.stringify(formatSubnet(subnet)) : word;
  });
  return filled.search(POD_CIDR) < 0 ? JSON.parse(filled) : withRanges([]);
}

/** The config as it reaches the IPAM. It has no ranges while they depend on subnets that are not given. */
export function ipamConfigOf(
  { name }: Conflist,
  plugin: Plugin,
  subnets: readonly Cidr[],
  settings?: NodeSettings,
): Config {
  return readConfig(parseGoJson(JSON.stringify({ ...plugin, name, ipam: ipamWithSubnets(plugin, subnets) })), settings);
}
