// What containerd itself says of its CNI: over CRI while it runs, and through `config dump` while it does not.
import path from "node:path";
import { parse as parseToml } from "smol-toml";
import * as z from "zod/mini";
import { ErrorCode, Failure } from "../core/errors.ts";
import { parseJson } from "../core/text.ts";
import { underRoot } from "../host/files.ts";
import { SYSTEM_FOLDERS } from "../host/find-tool.ts";
import { K3S_HOME, PLATFORMS, type PlatformName } from "../host/known-paths.ts";
import { statusOf } from "../host/proc/identity.ts";
import { askStatus } from "../host/runtime/cri.ts";
import { criSocketsOf } from "../host/runtime/sockets.ts";
import { MICROK8S_ARGS, nodeLaunches } from "./components.ts";
import { existsOnNode, targetOf } from "./node-files.ts";
import { findProgram } from "./plugin-folders.ts";
import { MICROK8S_SNAP, runOnNode } from "./plugin-version.ts";

export interface LoadedNetwork {
  readonly name: string;
  /** The one that libcni has chosen from `cniVersion` and `cniVersions`. */
  readonly cniVersion: string;
  /** Its conflist, as it was when containerd read it. */
  readonly text: string;
}

export interface Containerd {
  readonly configFolder: string;
  /** In the order in which they are searched. */
  readonly pluginFolders: readonly string[];
  /** Only a running containerd says these. */
  readonly running?: {
    readonly socket: string;
    readonly callsLoopback: boolean;
    /** Each pod is connected to all of them. */
    readonly networks: readonly LoadedNetwork[];
    readonly loadProblem: string | undefined;
  };
}

const LOOPBACK_NETWORK = "cni-loopback";

const statusSchema = z.object({
  PluginDirs: z.array(z.string()),
  PluginConfDir: z.string(),
  Networks: z.nullish(
    z.array(z.object({ Config: z.object({ Name: z.string(), CNIVersion: z.string(), Source: z.string() }) })),
  ),
});

/** systemd starts containerd in the root folder. */
const absolute = (folder: string): string => path.resolve("/", folder);

async function askOverCri(root: string, socket: string): Promise<Containerd[]> {
  const reply = await askStatus(underRoot(root, socket));
  const { cniconfig = "", lastCNILoadStatus = "OK" } = reply.kind === "status" ? reply.info : {};
  const status = statusSchema.safeParse(parseJson(cniconfig)).data;
  if (!status) return [];
  const all = (status.Networks ?? []).map(({ Config }) => ({
    name: Config.Name,
    cniVersion: Config.CNIVersion,
    text: Config.Source,
  }));
  const networks = all.filter(({ name }) => name !== LOOPBACK_NETWORK);
  const loadProblem = lastCNILoadStatus === "OK" ? undefined : lastCNILoadStatus;
  const running = { socket, networks, callsLoopback: networks.length < all.length, loadProblem };
  return [{ configFolder: absolute(status.PluginConfDir), pluginFolders: status.PluginDirs.map(absolute), running }];
}

/** Those that answer. Docker's serves no CRI, and one that a signal has stopped would only be waited for. */
export async function askRunningContainerds(root: string): Promise<Containerd[]> {
  const sockets = nodeLaunches("containerd").flatMap(({ pid = 0 }) =>
    statusOf(pid)?.state === "T" ? [] : criSocketsOf(root, pid),
  );
  return (await Promise.all([...new Set(sockets)].map((socket) => askOverCri(root, socket)))).flat();
}

const cniSchema = z.object({
  conf_dir: z.string(),
  bin_dir: z.optional(z.string()),
  bin_dirs: z.optional(z.array(z.string())),
});
const dumpSchema = z.object({
  disabled_plugins: z._default(z.array(z.string()), []),
  plugins: z._default(z.record(z.string(), z.object({ cni: z.catch(z.optional(cniSchema), undefined) })), {}),
});

/** Undefined when there is no such containerd, or it serves no CRI. Throws when it refuses its config. */
async function dumpConfig(root: string, folders: readonly string[], file: string): Promise<Containerd | undefined> {
  const program = findProgram(root, folders, "containerd");
  if (program === undefined || !existsOnNode(root, file)) return undefined;
  const { value: dump, problem } = await runOnNode(root, program, ["--config", file, "config", "dump"], {});
  if (problem !== undefined) {
    throw new Failure(ErrorCode.invalidConfig, `containerd cannot start with ${file}: ${problem}`);
  }
  const { disabled_plugins: disabled, plugins } = dumpSchema.parse(parseToml(dump, { integersAsBigInt: "asNeeded" }));
  const cni = Object.values(plugins).find((plugin) => plugin.cni)?.cni;
  if (!cni || disabled.includes("io.containerd.grpc.v1.cri")) return undefined;
  const pluginFolders = cni.bin_dir ? [cni.bin_dir] : (cni.bin_dirs ?? []);
  return { configFolder: absolute(cni.conf_dir), pluginFolders: pluginFolders.map(absolute) };
}

/** The platform's own containerd. `running` is the result of `askRunningContainerds`. */
export async function containerdOf(
  root: string,
  platform: PlatformName,
  running: readonly Containerd[],
  k3sHome = K3S_HOME,
): Promise<Containerd | undefined> {
  const configFolders = { microk8s: PLATFORMS.microk8s.configFolder, k3s: `${k3sHome}/agent/etc/cni/net.d` };
  const belongsTo = (name: "microk8s" | "k3s", { configFolder, running: answer }: Containerd): boolean =>
    PLATFORMS[name].criSockets.some((socket) => socket === answer?.socket) ||
    targetOf(root, configFolder) === targetOf(root, configFolders[name]);
  const platformOf = (containerd: Containerd): PlatformName =>
    (["microk8s", "k3s"] as const).find((name) => belongsTo(name, containerd)) ?? "flannel";
  const answered = running.find((containerd) => platformOf(containerd) === platform);
  if (answered) return answered;
  if (platform === "microk8s") return dumpConfig(root, [`${MICROK8S_SNAP}/bin`], `${MICROK8S_ARGS}/containerd.toml`);
  return platform === "k3s"
    ? dumpConfig(root, [`${k3sHome}/data/current/bin`], `${k3sHome}/agent/etc/containerd/config.toml`)
    : dumpConfig(root, SYSTEM_FOLDERS, "/etc/containerd/config.toml");
}
