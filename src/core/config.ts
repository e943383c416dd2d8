import type { Address, Span } from "./address.ts";
import {
  DEFAULTS,
  headerSchema,
  ipamSchema,
  locationSchema,
  networkSchema,
  ownKeys,
  type PROBE_MODES,
  type RECLAIM_MODES,
  type REUSE_ORDERS,
  type Route,
  type STATUS_MODES,
} from "./config-schema.ts";
import { NO_SETTINGS, settingsFor, type NodeSettings } from "./config-settings.ts";
import { ErrorCode, Failure } from "./errors.ts";
import { decode, type GoDocument } from "./go-json.ts";
import { Limit } from "./limits.ts";
import { buildRangeSets, type RangeSet } from "./ranges.ts";
import { mainPluginSchema, wiringOf, type Wiring } from "./setup.ts";
import { nearestName, quote } from "./text.ts";

export const DEFAULT_DATA_DIR = "/var/lib/cni/networks";

/** Enough to find a network's store and lock it. */
export interface Location {
  readonly name: string;
  readonly dataDir: string;
  readonly lockTimeout: number;
}

export type ReclaimMode = (typeof RECLAIM_MODES)[number];

/** Enough to sweep a network, and to count its addresses. */
export interface Network extends Location {
  readonly rangeSets: readonly RangeSet[];
  readonly exclude: readonly Span[];
  readonly onRequest: readonly Span[];
  readonly reuse: (typeof REUSE_ORDERS)[number];
  readonly sticky: boolean;
  readonly reclaim: ReclaimMode;
  readonly gracePeriod: number;
  readonly runtimeEndpoint: string | undefined;
  readonly probe: (typeof PROBE_MODES)[number];
  /** Unset where the config does not tell. */
  readonly wiring?: Wiring | undefined;
}

export interface Config extends Network {
  readonly requests: readonly Address[];
  readonly routes: readonly (Route | null)[];
  readonly resolvConf: string | undefined;
  readonly statusWhenFull: (typeof STATUS_MODES)[number];
  readonly warnings: readonly string[];
}

/** CNI's rule for network names and container IDs. */
export const isValidName = (name: string): boolean => /^[a-zA-Z0-9][a-zA-Z0-9_.-]*$/.test(name);

const invalid = (message: string): Failure => new Failure(ErrorCode.invalidConfig, message);

function readName(document: GoDocument): string {
  const { name } = decode(document, headerSchema);
  if (!name) throw invalid("missing network name");
  if (name.length > Limit.nameLength) throw invalid(`the network name is longer than ${Limit.nameLength} characters`);
  if (!isValidName(name)) throw invalid(`invalid characters found in network name ${quote(name)}`);
  return name;
}

export function readLocation(document: GoDocument, settings = NO_SETTINGS): Location {
  const name = readName(document);
  const { ipam } = decode(document, locationSchema);
  const lockTimeout =
    ownKeys.lockTimeout.safeParse(ipam?.lockTimeout ?? settings.values.lockTimeout).data ?? DEFAULTS.lockTimeout;
  return { name, dataDir: ipam?.dataDir || DEFAULT_DATA_DIR, lockTimeout };
}

/** A network of which nothing is known but where its leases are. */
export function bareNetwork(name: string, dataDir: string): Network {
  return { name, dataDir, ...DEFAULTS, rangeSets: [], exclude: [], onRequest: [], runtimeEndpoint: undefined };
}

/** The network with these keys in the place of its own. */
export function withKeys<Known extends Network>(network: Known, keys: NodeSettings["values"]): Known {
  const { runtimeEndpoint, ...merged } = { ...network, ...keys };
  return { ...network, ...merged, runtimeEndpoint: runtimeEndpoint?.replace(/^unix:\/\//, "") || undefined };
}

/** These keys are the main plugin's, so a mistake in them is not ours to refuse. */
function readWiring(document: GoDocument): Wiring | undefined {
  try {
    return wiringOf(decode(document, mainPluginSchema));
  } catch {
    return undefined;
  }
}

const MOST_WARNINGS = 10;

/** `rangeSets` may be empty: only the verbs that need an address refuse that. */
export function readConfig(document: GoDocument, settings = NO_SETTINGS): Config {
  const name = readName(document);
  const warnings = settings.warnings.slice(0, MOST_WARNINGS);
  const { ipam, runtimeConfig, args } = decode(document, networkSchema, (path, key) => {
    const meant =
      path === ".ipam" && warnings.length < MOST_WARNINGS && nearestName(key, Object.keys(ipamSchema.shape));
    if (meant) warnings.push(`the key ${quote(key)} in ipam is unknown and ignored; did you mean "${meant}"?`);
  });
  if (!ipam) throw invalid("IPAM config missing 'ipam' key");
  const sets = [...(runtimeConfig?.ipRanges ?? []), ...(ipam.subnet ? [[ipam]] : []), ...(ipam.ranges ?? [])];
  if (sets.flat().length > Limit.ranges) throw invalid(`the config has more than ${Limit.ranges} ranges`);
  const config: Config = {
    name,
    dataDir: ipam.dataDir || DEFAULT_DATA_DIR,
    lockTimeout: ipam.lockTimeout,
    rangeSets: buildRangeSets(sets),
    exclude: ipam.exclude ?? [],
    onRequest: ipam.onRequest ?? [],
    reuse: ipam.reuse,
    sticky: ipam.sticky,
    reclaim: ipam.reclaim,
    gracePeriod: ipam.gracePeriod,
    runtimeEndpoint: ipam.runtimeEndpoint,
    probe: ipam.probe,
    wiring: readWiring(document),
    statusWhenFull: ipam.statusWhenFull,
    requests: [...(args?.cni?.ips ?? []), ...(runtimeConfig?.ips ?? [])],
    routes: ipam.routes ?? [],
    resolvConf: ipam.resolvConf || undefined,
    warnings,
  };
  return withKeys(config, settingsFor(document, settings));
}
