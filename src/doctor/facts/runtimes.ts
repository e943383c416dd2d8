// Whether the node's container runtime is running.
import fs from "node:fs";
import path from "node:path";
import { errnoOf } from "../../core/errors.ts";
import { underRoot, unlessAbsent } from "../../host/files.ts";
import { K3S_HOME, MICROK8S_HOME, PLATFORMS, type PlatformName } from "../../host/known-paths.ts";
import { statusOf, wallTimeOf } from "../../host/proc/identity.ts";
import { nodeLaunches } from "../../platform/components.ts";
import { known, merge, type Gathered } from "./gathered.ts";
import type { RuntimeSetup } from "./runtime-setups.ts";

const PROGRAMS = ["containerd", "crio", "cri-dockerd"];

/** containerd makes this with its first pod, so Docker's has none. */
const CRI_STATE = "io.containerd.grpc.v1.cri";

/** What a runtime that has run pods leaves behind, beside its socket. */
const TRACES: Record<PlatformName, readonly string[]> = {
  microk8s: [
    `${MICROK8S_HOME}/current/var/lock/stopped.lock`,
    `${MICROK8S_HOME}/common/var/lib/containerd/${CRI_STATE}`,
  ],
  k3s: [`${K3S_HOME}/agent/containerd/${CRI_STATE}`],
  flannel: [`/var/lib/containerd/${CRI_STATE}`, `/var/lib/rancher/rke2/agent/containerd/${CRI_STATE}`, "/var/lib/crio"],
};

export interface RuntimeProcess {
  readonly name: string;
  readonly pid: number;
  /** Wall-clock milliseconds. */
  readonly started: number;
  /** By SIGSTOP. */
  readonly isSuspended: boolean;
}

export function findRuntimeProcesses(): RuntimeProcess[] {
  return PROGRAMS.flatMap((name) =>
    nodeLaunches(name).flatMap(({ pid = 0 }) => {
      const status = statusOf(pid);
      return status ? [{ name, pid, started: wallTimeOf(status.start), isSuspended: status.state === "T" }] : [];
    }),
  );
}

export interface RuntimeState {
  readonly platform: PlatformName;
  readonly isRunning: boolean;
  /** Its process, its socket, or the file that it left. */
  readonly evidence: string;
}

/** Connects, and says nothing. Throws when it may not. */
async function isListening(socket: string): Promise<boolean> {
  const { connect } = await import("node:net");
  // Through its folder's descriptor, because a socket's path has a limit that `--root` can pass.
  const folder = fs.openSync(path.dirname(socket), "r");
  return new Promise<boolean>((resolve, reject) => {
    const connection = connect({ path: `/proc/self/fd/${folder}/${path.basename(socket)}` }, () => {
      connection.destroy();
      resolve(true);
    });
    connection.on("error", (error) => {
      if (errnoOf(error) === "EACCES") reject(error);
      else resolve(errnoOf(error) === "EAGAIN");
    });
  }).finally(() => fs.closeSync(folder));
}

async function stateOf(root: string, platform: PlatformName, process?: RuntimeProcess): Promise<RuntimeState[]> {
  const statOf = (file: string): fs.Stats | undefined => unlessAbsent(() => fs.statSync(underRoot(root, file)));
  const sockets = PLATFORMS[platform].criSockets.filter((socket) => statOf(socket)?.isSocket());
  for (const evidence of sockets) {
    if (await isListening(underRoot(root, evidence))) return [{ platform, isRunning: true, evidence }];
  }
  if (process) return [{ platform, isRunning: true, evidence: `${process.name}, process ${process.pid}` }];
  const evidence = sockets[0] ?? TRACES[platform].find(statOf);
  return evidence === undefined ? [] : [{ platform, isRunning: false, evidence }];
}

/** Nothing for a runtime of which there is no sign. */
export async function readRuntimeStates(
  root: string,
  setups: readonly RuntimeSetup[],
  [process]: readonly RuntimeProcess[],
): Promise<Gathered<RuntimeState>> {
  const platforms = (Object.keys(PLATFORMS) as PlatformName[]).filter(
    (platform) => setups.length === 0 || setups.some(({ runtime = "flannel" }) => runtime === platform),
  );
  // Any other runtime may have a socket of its own choosing, but microk8s's and k3s's do not.
  const states = platforms.map((platform) => stateOf(root, platform, platform === "flannel" ? process : undefined));
  const failed = (error: unknown): Gathered<RuntimeState> => ({ values: [], errors: [error] });
  return merge(...(await Promise.all(states.map((state) => state.then(known, failed)))));
}

export const areAllStopped = ({ values, errors }: Gathered<RuntimeState>): boolean =>
  errors.length === 0 && values.length > 0 && !values.some(({ isRunning }) => isRunning);
