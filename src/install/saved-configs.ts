// flannel and libcni save each pod's config at ADD, and DEL replays it. So these files can still call this plugin.
import path from "node:path";
import * as z from "zod/mini";
import { bareNetwork, type Network } from "../core/config.ts";
import { podName } from "../core/lease.ts";
import { parseJson } from "../core/text.ts";
import { PROGRAM } from "../core/versions.ts";
import { bestEffort, listFolder, underRoot } from "../host/files.ts";
import { openHost } from "../host/host.ts";
import { CACHE_FOLDERS } from "../host/runtime/cni-cache.ts";
import { PLATFORMS } from "../host/known-paths.ts";
import { findNetworks } from "../operator/networks.ts";
import { readNodeFile } from "../platform/conflists.ts";
import { allocatingPlugin, ipamConfigOf, parseConflist } from "../platform/formats/conflist.ts";
import { existsOnNode } from "../platform/node-files.ts";
import { distinctFolders } from "../platform/plugin-folders.ts";
import type { Judgement } from "../rules/plan.ts";
import { inspect } from "../sweep/look.ts";
import { isReclaimable } from "../rules/verdict.ts";
import { openSession } from "../store/session.ts";
import { applyEdit, type Change } from "./changes.ts";
import { cachedConfigOf, fileNamesOurs } from "./plugin-users.ts";

export interface SavedConfig {
  readonly file: string;
  readonly containerId: string;
  /** As "namespace/name", where its lease's record says. */
  readonly pod?: string | undefined;
  /** `inUse`: its pod may be alive. */
  readonly state: "inUse" | "stale";
}

const ownerSchema = z.object({ containerId: z.string() });
const ignore = (): void => undefined;

function readSaved(root: string, file: string): { containerId: string; bare: Network } {
  const text = readNodeFile(root, file);
  const cached = cachedConfigOf(text);
  const conflist = parseConflist(file, cached ?? text);
  const plugin = allocatingPlugin(conflist);
  if (!plugin) throw new Error(`${file} names ${PROGRAM} inside another plugin's config`);
  const { name, dataDir } = ipamConfigOf(conflist, plugin, []);
  const containerId = cached === undefined ? path.basename(file) : ownerSchema.parse(parseJson(text)).containerId;
  return { containerId, bare: bareNetwork(name, path.resolve(dataDir)) };
}

type StateOf = (containerId: string) => Pick<SavedConfig, "state" | "pod">;

async function judgeOwners(root: string, bare: Network): Promise<StateOf> {
  const [network = bare] =
    bestEffort(() => findNetworks({ root, dataDir: bare.dataDir, network: bare.name }, ignore)) ?? [];
  const { judgements } = (await inspect(openSession(openHost(root), network, ignore))).plan;
  const ownersOf = (some: readonly Judgement[]): Set<string> => new Set(some.map(({ lease }) => lease.containerId));
  const living = ownersOf(judgements.filter(({ verdict }) => !isReclaimable(verdict)));
  const pods = new Map(judgements.map(({ lease, record }) => [lease.containerId, podName(record.pod)]));
  return (id) => ({ state: living.has(id) ? "inUse" : "stale", pod: pods.get(id) });
}

/** `dataDirs` are flannel's, beside the usual ones. A file that cannot be judged is in use. */
export async function findSavedConfigs(root: string, dataDirs: readonly string[]): Promise<SavedConfig[]> {
  const usual = Object.values(PLATFORMS).map(({ flannelDataDir }) => flannelDataDir);
  const files = distinctFolders(root, [...usual, ...dataDirs, ...CACHE_FOLDERS])
    .flatMap((folder) => listFolder(underRoot(root, folder)).map((name) => path.join(folder, name)))
    .filter((file) => fileNamesOurs(root, file));
  const networks = new Map<string, StateOf>();
  const found: SavedConfig[] = [];
  for (const file of files) {
    const saved = bestEffort(() => readSaved(root, file));
    if (!saved) {
      const containerId = /[0-9a-f]{64}/.exec(path.basename(file))?.[0] ?? file;
      if (fileNamesOurs(root, file)) found.push({ file, containerId, state: "inUse" });
      continue;
    }
    const { containerId, bare } = saved;
    const key = path.join(bare.dataDir, bare.name);
    const stateOf =
      networks.get(key) ?? (await judgeOwners(root, bare).catch((): StateOf => () => ({ state: "inUse" })));
    networks.set(key, stateOf);
    found.push({ file, containerId, ...stateOf(containerId) });
  }
  return found;
}

function namingHostLocal(text: string): string {
  const rename = (config: string): string => config.replace(/("type"\s*:\s*)"host-local-gc"/gi, '$1"host-local"');
  const cached = cachedConfigOf(text);
  if (cached === undefined) return rename(text);
  return JSON.stringify({ ...Object(parseJson(text)), config: Buffer.from(rename(cached)).toString("base64") });
}

async function handOver(root: string, file: string): Promise<void> {
  try {
    const before = readNodeFile(root, file);
    await applyEdit(root, { path: file, before, after: namingHostLocal(before) });
  } catch (error) {
    // The pod's DEL may have come meanwhile.
    if (existsOnNode(root, file)) throw error;
  }
}

/** The runtime may yet delete a dead pod, which must work without the executable. One change for each folder. */
export function handOverChanges(root: string, saved: readonly SavedConfig[]): Change[] {
  const files = saved.map(({ file }) => file);
  return [...new Set(files.map((file) => path.dirname(file)))].map((folder) => ({
    action: "update",
    path: folder,
    apply: async () => {
      for (const file of files.filter((each) => path.dirname(each) === folder)) await handOver(root, file);
    },
  }));
}
