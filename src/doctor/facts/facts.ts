// What the checks know. Most facts are read when they are first asked for, so one that fails stops only its own checks.
import { Failure } from "../../core/errors.ts";
import { openHost } from "../../host/host.ts";
import { findNetworks } from "../../operator/networks.ts";
import { askRunningContainerds, type Containerd } from "../../platform/containerd.ts";
import { readK3sConfig, type K3sConfig } from "../../platform/k3s-config.ts";
import { readNodeNetwork, type NodeNetwork } from "../../platform/node-network.ts";
import { openSession, type Session } from "../../store/session.ts";
import { readClusterRanges, type ClusterRanges } from "./cluster-ranges.ts";
import { attempt, type Gathered } from "./gathered.ts";
import type { Given } from "./given.ts";
import { inspectNetworks, type Inspection } from "./inspection.ts";
import { readPodNetworks, type PodNetwork } from "./pod-networks.ts";
import { askPrograms, type CalledProgram } from "./programs.ts";
import { findRuntimeSetups, type RuntimeSetup } from "./runtime-setups.ts";
import { findRuntimeProcesses, readRuntimeStates, type RuntimeProcess, type RuntimeState } from "./runtimes.ts";
import { findWinners, type Winner } from "./winners.ts";

export interface Facts {
  readonly given: Given;
  readonly root: string;
  readonly sessions: Gathered<Session>;
  /** Undefined when its config cannot be read. */
  readonly k3s: K3sConfig | undefined;
  readonly k3sErrors: readonly unknown[];
  readonly nodeNetwork: () => Promise<NodeNetwork>;
  readonly runtimeProcesses: () => readonly RuntimeProcess[];
  readonly runtimeStates: () => Promise<Gathered<RuntimeState>>;
  /** Those that run, and serve CRI. */
  readonly containerds: readonly Containerd[];
  readonly setups: Gathered<RuntimeSetup>;
  readonly winners: () => Gathered<Winner>;
  readonly programsOf: (winner: Winner) => Promise<CalledProgram[]>;
  readonly podNetworks: () => Gathered<PodNetwork>;
  readonly clusterRanges: () => ClusterRanges;
  readonly inspections: () => Promise<Gathered<Inspection>>;
}

/** Reads once for each key, or once in all when there is none. */
function once<Value, Key = void>(read: (key: Key) => Value): (key: Key) => Value {
  const kept = new Map<Key, Value>();
  return (key) => {
    const value = kept.get(key) ?? read(key);
    kept.set(key, value);
    return value;
  };
}

/** Throws when `--network` or `--data-dir` names something that is not there. */
export async function openFacts(given: Given, log: (message: string) => void): Promise<Facts> {
  const { root } = given;
  const host = openHost(root);
  const networks = attempt(() => findNetworks(given, log));
  const misnamed = networks.errors.find((error) => error instanceof Failure);
  if (misnamed) throw misnamed;
  const { values, errors: k3sErrors } = attempt(() => [readK3sConfig(root)]);
  const [k3s] = values;
  const containerds = await askRunningContainerds(root);
  const setups = await findRuntimeSetups(given, k3s, containerds);
  const facts: Facts = {
    given,
    root,
    sessions: { ...networks, values: networks.values.map((network) => openSession(host, network, log)) },
    k3s,
    k3sErrors,
    containerds,
    nodeNetwork: once(() => readNodeNetwork()),
    runtimeProcesses: once(findRuntimeProcesses),
    runtimeStates: once(() => readRuntimeStates(root, setups.values, facts.runtimeProcesses())),
    setups,
    winners: once(() => findWinners(given, setups)),
    programsOf: once((winner: Winner) => askPrograms(root, winner)),
    podNetworks: once(() => readPodNetworks(given, facts.winners().values, k3s?.dataDir)),
    clusterRanges: once(() => readClusterRanges(given, k3s, facts.podNetworks())),
    inspections: once(() => inspectNetworks(facts.sessions)),
  };
  return facts;
}
