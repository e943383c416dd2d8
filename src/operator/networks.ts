// Finds the node's networks for the commands, which are given no config.
import fs from "node:fs";
import path from "node:path";
import { bareNetwork, DEFAULT_DATA_DIR, readLocation, withKeys, type Network } from "../core/config.ts";
import { allocatingPlugin, ipamConfigOf, takesNodeSubnets, type Conflist } from "../platform/formats/conflist.ts";
import { ErrorCode, Failure, messageOf } from "../core/errors.ts";
import { parseGoJson } from "../core/go-json.ts";
import { nearestName, quote } from "../core/text.ts";
import { CACHE_FOLDERS } from "../host/runtime/cni-cache.ts";
import { configFilesIn, configFolders, readConflist, readSubnetEnv, subnetFileOf } from "../platform/conflists.ts";
import { bestEffort, underRoot, unlessAbsent } from "../host/files.ts";
import { readNodeSettings } from "../host/settings-file.ts";
import { readK3sConfig } from "../platform/k3s-config.ts";
import { readNetworkNote } from "../store/notes.ts";
import { storePaths } from "../store/paths.ts";
import { readStore } from "../store/store.ts";
import { readCachedConfigs } from "./cached-configs.ts";
import { byFolder, hasStore, networksIn } from "./data-dirs.ts";

/** Nomad has no conflist on disk, and libcni's cache forgets its network with the last sandbox. */
const NOMAD_DATA_DIR = "/var/run/cni";

export interface NetworkFilter {
  readonly root: string;
  readonly dataDir?: string | undefined;
  readonly network?: string | undefined;
}

type Warn = (message: string) => void;

const hasName = (name: string) => (network: Network) => network.name === name;

function networkOf(root: string, conflist: Conflist, warn: Warn): Network | undefined {
  const plugin = allocatingPlugin(conflist);
  if (!plugin) return undefined;
  try {
    const env = takesNodeSubnets(plugin) ? unlessAbsent(() => readSubnetEnv(root, subnetFileOf(plugin))) : undefined;
    return ipamConfigOf(conflist, plugin, env?.subnets ?? [], readNodeSettings(root));
  } catch (error) {
    warn(`the config of network ${conflist.name} cannot be used: ${messageOf(error)}`);
    return bestEffort(() => ipamConfigOf(conflist, plugin, [], readNodeSettings(root)));
  }
}

function configuredNetworks(root: string, warn: Warn): Network[] {
  const k3sHome = bestEffort(() => readK3sConfig(root).dataDir);
  const files = configFolders(k3sHome).flatMap((folder) => bestEffort(() => configFilesIn(root, folder)) ?? []);
  return files.flatMap((file) => {
    const { value, problem } = readConflist(root, file);
    if (problem !== undefined) warn(problem);
    return (value && networkOf(root, value, warn)) ?? [];
  });
}

/** A config that only its main plugin can complete, such as Calico's `usePodCidr`, still says where the leases are. */
function cachedNetworks(root: string, dataDirs: readonly string[]): Network[] {
  const beside = dataDirs.map((dataDir) => path.resolve(dataDir, "../results"));
  return readCachedConfigs(root, [...new Set([...CACHE_FOLDERS, ...beside])]).flatMap((conflist) => {
    const plugin = allocatingPlugin(conflist);
    const ipamText = JSON.stringify({ name: conflist.name, ipam: plugin?.ipam ?? {} });
    const location = plugin && bestEffort(() => readLocation(parseGoJson(ipamText)));
    if (!location) return [];
    return networkOf(root, conflist, () => undefined) ?? bareNetwork(location.name, location.dataDir);
  });
}

/** A network, and what its conflist and libcni's cache say of it. */
interface Found {
  readonly bare: Network;
  readonly configured: Network | undefined;
  readonly cached: Network | undefined;
}

/** The conflist says what is in force. Failing that, the latest ADD's config does, as we or libcni kept it. */
function describe(root: string, { bare, configured, cached }: Found): Network {
  if (configured?.rangeSets.length) return { ...configured, dataDir: bare.dataDir };
  const latest = bestEffort(() => readNetworkNote(readStore(storePaths(root, bare)), bare)) ?? cached;
  // The node's settings may have changed since that ADD.
  const network = configured ?? withKeys(latest ?? bare, bestEffort(() => readNodeSettings(root).values) ?? {});
  return { ...network, dataDir: bare.dataDir, rangeSets: latest?.rangeSets ?? [] };
}

function findAll(root: string, onlyDir: string | undefined, warn: Warn): Found[] {
  const configured = configuredNetworks(root, warn);
  const named = onlyDir === undefined ? [DEFAULT_DATA_DIR, ...configured.map(({ dataDir }) => dataDir)] : [onlyDir];
  const cached = cachedNetworks(root, named);
  const inferred = onlyDir === undefined ? [NOMAD_DATA_DIR, ...cached.map(({ dataDir }) => dataDir).sort()] : [];

  const [configuredIn, cachedIn] = [byFolder(root, configured), byFolder(root, cached)];
  const dataDirs = byFolder(
    root,
    [...named, ...inferred].map((dataDir) => ({ dataDir })),
  );
  const errors: unknown[] = [];
  const found = [...dataDirs].flatMap(([folder, [{ dataDir: firstPath }]]) => {
    const dataDir = path.resolve(firstPath);
    const configs = configuredIn.get(folder) ?? [];
    const cachedConfigs = cachedIn.get(folder) ?? [];
    const isNetwork = (name: string): boolean =>
      named.includes(firstPath) || cachedConfigs.some(hasName(name)) || hasStore(root, dataDir, name);
    const names = configs.map(({ name }) => name);
    try {
      names.push(...networksIn(root, dataDir).filter(isNetwork));
    } catch (error) {
      errors.push(error);
    }
    return [...new Set(names)].sort().map((name) => ({
      bare: bareNetwork(name, dataDir),
      configured: configs.find(hasName(name)),
      cached: cachedConfigs.find(hasName(name)),
    }));
  });
  // A data directory that cannot be listed must neither hide the others, nor pass for a node with no networks.
  if (found.length === 0 && errors.length > 0) throw errors[0];
  for (const error of errors) warn(`a data directory cannot be listed: ${messageOf(error)}`);
  return found;
}

export function findNetworks({ root, dataDir: onlyDir, network: onlyName }: NetworkFilter, warn: Warn): Network[] {
  if (onlyDir !== undefined && !unlessAbsent(() => fs.statSync(underRoot(root, path.resolve(onlyDir))))) {
    throw new Failure(ErrorCode.io, `the data directory ${onlyDir} does not exist`);
  }
  const found = findAll(root, onlyDir, warn);
  const chosen = found.filter(({ bare }) => onlyName === undefined || bare.name === onlyName);
  if (onlyName === undefined || chosen.length > 0) return chosen.map((each) => describe(root, each));

  const names = found.map(({ bare }) => bare.name);
  const meant = nearestName(onlyName, names);
  const hint = meant === undefined ? `the node has ${names.join(", ") || "none"}` : `did you mean ${meant}?`;
  throw new Failure(ErrorCode.invalidConfig, `there is no network ${quote(onlyName)}; ${hint}`);
}
