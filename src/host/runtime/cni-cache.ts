// libcni's cache of ADD results: the one place that ties host-local's leases to their sandboxes.
import fs from "node:fs";
import path from "node:path";
import * as z from "zod/mini";
import { formatAddress, parseCidr } from "../../core/address.ts";
import { isCriSandbox, podOf } from "../../core/cni-args.ts";
import type { Location } from "../../core/config.ts";
import { messageOf } from "../../core/errors.ts";
import { mainPluginSchema, wiringOf } from "../../core/setup.ts";
import { parseJson } from "../../core/text.ts";
import type { CachedSandbox, ChainedDel } from "../../rules/observations.ts";
import { bestEffort, listFolder, readBounded, underRoot, unlessAbsent } from "../files.ts";

/** libcni's default, cri-dockerd's and Multus's. */
export const CACHE_FOLDERS = ["/var/lib/cni/results", "/var/lib/cni/cache/results", "/var/lib/cni/multus/results"];

const oldAddress = z.nullish(z.looseObject({ ip: z.string() }));

const entrySchema = z.object({
  kind: z.literal("cniCacheV1"),
  containerId: z.string(),
  ifName: z.string(),
  networkName: z.string(),
  netns: z.nullish(z.string()),
  config: z.nullish(z.string()),
  cniArgs: z.nullish(z.array(z.tuple([z.string(), z.string()]))),
  capabilityArgs: z.nullish(
    z.object({ portMappings: z.nullish(z.array(z.unknown())), bandwidth: z.optional(z.unknown()) }),
  ),
  result: z.looseObject({
    interfaces: z.nullish(
      z.array(z.object({ name: z.string(), mac: z.nullish(z.string()), sandbox: z.nullish(z.string()) })),
    ),
    ips: z.nullish(z.array(z.looseObject({ address: z.string() }))),
    ip4: oldAddress,
    ip6: oldAddress,
  }),
});

const pluginSchema = z.looseObject({
  type: z.optional(z.string()),
  /** These two are flannel's. */
  delegate: z.nullish(z.looseObject({})),
  dataDir: z.nullish(z.string()),
});
const conflistSchema = z.object({ cniVersion: z.optional(z.string()), plugins: z.array(pluginSchema) });

type Entry = z.output<typeof entrySchema>;
type Conflist = z.output<typeof conflistSchema>;

/** portmap and bandwidth are in most chains, and have work to undo for few pods. */
function chainedDelsOf({ capabilityArgs, networkName, result }: Entry, conflist: Conflist): ChainedDel[] {
  const portMappings = capabilityArgs?.portMappings ?? [];
  const hasIfb = result.interfaces?.some(({ name }) => name.startsWith("bwp")) ?? false;
  return conflist.plugins.toReversed().flatMap((plugin) => {
    const del = (type: ChainedDel["type"], rest: object): ChainedDel[] => [
      { type, config: JSON.stringify({ ...plugin, name: networkName, cniVersion: conflist.cniVersion, ...rest }) },
    ];
    if (plugin.type === "portmap" && portMappings.length > 0) {
      return del("portmap", { runtimeConfig: { portMappings } });
    }
    if (plugin.type === "firewall") return del("firewall", { prevResult: result });
    return plugin.type === "bandwidth" && (hasIfb || capabilityArgs?.bandwidth) ? del("bandwidth", {}) : [];
  });
}

/** A config can hold a password, so it stays apart from the sandbox, which goes into a view of the node. */
export interface CacheEntry {
  readonly sandbox: CachedSandbox;
  /** The conflist, in base64. */
  readonly config: string | undefined;
  /** Last plugin first. */
  readonly chainedDels: readonly ChainedDel[];
}

/** Undefined for a torn file, and for another network's. */
export function parseCacheEntry(text: string, network: string, modified: number, file = ""): CacheEntry | undefined {
  const entry = entrySchema.safeParse(parseJson(text)).data;
  if (entry?.networkName !== network) return undefined;
  const { containerId, ifName, result } = entry;
  const interfaces = result.interfaces ?? [];
  const args = new Map(entry.cniArgs);
  const cidrs = [...(result.ips ?? []).map(({ address }) => address), result.ip4?.ip, result.ip6?.ip];
  const conflist = conflistSchema.safeParse(parseJson(Buffer.from(entry.config ?? "", "base64").toString())).data;
  const [first] = conflist?.plugins ?? [];
  const flannel = first?.type === "flannel" ? first : undefined;
  const mainPlugin = mainPluginSchema.safeParse(flannel ? { type: "bridge", ...flannel.delegate } : first).data;
  const sandbox = {
    file,
    containerId,
    ifname: ifName,
    addresses: cidrs.flatMap((cidr) => parseCidr(cidr ?? "") ?? []).map(({ address }) => formatAddress(address)),
    netnsPath: entry.netns || interfaces.find(({ sandbox }) => sandbox)?.sandbox || undefined,
    hostInterfaces: interfaces.filter(({ sandbox }) => !sandbox).map(({ name }) => name),
    mac: interfaces.find(({ sandbox, name }) => sandbox && name === ifName)?.mac?.toLowerCase() || undefined,
    pod: podOf(args),
    isCri: isCriSandbox(args, containerId),
    modified,
    wiring: mainPlugin && wiringOf(mainPlugin),
    flannelDataDir: flannel?.dataDir || undefined,
  };
  return { sandbox, config: entry.config ?? undefined, chainedDels: conflist ? chainedDelsOf(entry, conflist) : [] };
}

export interface Cache {
  readonly entries: readonly CachedSandbox[];
  /** By the entry's file. */
  readonly chainedDels: ReadonlyMap<string, readonly ChainedDel[]>;
  /** Why each of these files could not be read, by `<container ID>-<interface>`. "" stands for the whole folder. */
  readonly problems: ReadonlyMap<string, string>;
}

/** A node that has leaked for years has tens of thousands of entries. Each sweep removes the dead among those it read. */
const MOST_OTHER_ENTRIES = 1000;

/** `keys` are `<container ID>-<interface>`, and either part can have hyphens of its own. */
function worthReading(keys: string[], fileOf: (key: string) => string, containerIds: ReadonlySet<string>): string[] {
  if (keys.length <= MOST_OTHER_ENTRIES) return keys;
  const isWanted = (key: string): boolean =>
    [...key.matchAll(/-/g)].some(({ index }) => containerIds.has(key.slice(0, index)));
  const others = keys
    .filter((key) => !isWanted(key))
    .map((key) => ({ key, modified: bestEffort(() => fs.statSync(fileOf(key)).mtimeMs) ?? 0 }))
    .sort((one, other) => other.modified - one.modified);
  return [...keys.filter(isWanted), ...others.slice(0, MOST_OTHER_ENTRIES).map(({ key }) => key)];
}

export function readCache(
  root: string,
  { name, dataDir }: Location,
  containerIds?: ReadonlySet<string>,
  isWorthParsing: (text: string) => boolean = () => true,
): Cache {
  const entries: CacheEntry[] = [];
  const problems = new Map<string, string>();
  const attempt = (key: string, read: () => void): void => {
    try {
      unlessAbsent(read);
    } catch (error) {
      problems.set(key, `libcni's cache cannot be read: ${messageOf(error)}`);
    }
  };
  for (const nodeFolder of new Set([...CACHE_FOLDERS, path.resolve(dataDir, "../results")])) {
    const folder = underRoot(root, nodeFolder);
    const fileOf = (key: string): string => `${folder}/${name}-${key}`;
    attempt("", () => {
      const keys = listFolder(folder).flatMap((file) =>
        file.startsWith(`${name}-`) ? file.slice(name.length + 1) : [],
      );
      for (const key of containerIds ? worthReading(keys, fileOf, containerIds) : keys) {
        attempt(key, () => {
          const { text, stats } = readBounded(fileOf(key));
          if (!isWorthParsing(text)) return;
          const entry = parseCacheEntry(text, name, Number(stats.mtimeMs), fileOf(key));
          if (entry) entries.push(entry);
        });
      }
    });
  }
  const chainedDels = new Map(entries.map((entry) => [entry.sandbox.file, entry.chainedDels]));
  return { entries: entries.map(({ sandbox }) => sandbox), chainedDels, problems };
}

/** Undefined when any of the cache cannot be read. Parsing costs far more than reading, so the text is searched first. */
export function cachedOwnersOf(
  root: string,
  location: Location,
  addresses: readonly string[],
): CachedSandbox[] | undefined {
  const mentionsOne = (text: string): boolean => addresses.some((address) => text.includes(`"${address}/`));
  const { entries, problems } = readCache(root, location, undefined, mentionsOne);
  if (problems.size > 0) return undefined;
  return entries.filter((entry) => entry.addresses.some((address) => addresses.includes(address)));
}
