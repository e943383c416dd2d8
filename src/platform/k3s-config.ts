// k3s's effective settings: config.yaml, then config.yaml.d by name, then its flags.
import fs from "node:fs";
import path from "node:path";
import {
  mergeK3sLayers,
  parseK3sFlags,
  parseK3sYaml,
  type K3sLayer,
  type K3sSettings,
} from "./formats/k3s-settings.ts";
import { readNodeFile } from "./conflists.ts";
import { listFolder, underRoot, unlessAbsent } from "../host/files.ts";
import { findK3sLaunch, type K3sLaunch } from "./k3s-launch.ts";
import { K3S_HOME } from "../host/known-paths.ts";

const DEFAULT_CONFIG_FILE = "/etc/rancher/k3s/config.yaml";

export interface K3sConfig {
  /** It may not exist. The drop-ins are in `<configFile>.d`. */
  readonly configFile: string;
  /** Those that exist, in the order in which k3s reads them. */
  readonly files: readonly string[];
  /** Each file's settings and then the flags, before they are merged. */
  readonly layers: readonly K3sLayer[];
  readonly settings: K3sSettings;
  /** Undefined when k3s has no unit and is not running. */
  readonly launch: K3sLaunch | undefined;
  readonly dataDir: string;
}

/** The one value that k3s uses. An empty one is as good as none. */
export function k3sValue({ settings }: Pick<K3sConfig, "settings">, key: string): string | undefined {
  return settings.get(key)?.values.at(-1) || undefined;
}

function configFiles(root: string, configFile: string): string[] {
  const dropIns = listFolder(underRoot(root, `${configFile}.d`)).filter((name) => /\.ya?ml$/i.test(name));
  return [configFile, ...dropIns.sort().map((name) => `${configFile}.d/${name}`)].filter(
    (file) => unlessAbsent(() => fs.statSync(underRoot(root, file)))?.isDirectory() === false,
  );
}

/** Throws a Failure that names the file, the line and the cause. A node with no k3s has no settings. */
export function readK3sConfig(root: string): K3sConfig {
  const launch = findK3sLaunch(root);
  const flags = parseK3sFlags(launch?.args ?? []);
  const named = launch?.variable("K3S_CONFIG_FILE") || flags.get("config")?.[0];
  const configFile = path.resolve("/", named || DEFAULT_CONFIG_FILE);
  const files = configFiles(root, configFile);
  const layers = files.map((file): K3sLayer => ({
    source: file,
    isFlag: false,
    entries: parseK3sYaml(file, readNodeFile(root, file)),
  }));
  if (launch) layers.push({ source: launch.source, isFlag: true, entries: flags });
  const settings = mergeK3sLayers(layers);
  const dataDir = k3sValue({ settings }, "data-dir") ?? launch?.variable("K3S_DATA_DIR");
  return { configFile, files, layers, settings, launch, dataDir: path.resolve("/", dataDir || K3S_HOME) };
}
