// A container runtime that is not running.
import { bestEffort } from "../../host/files.ts";
import type { Facts } from "../facts/facts.ts";
import type { RuntimeState } from "../facts/runtimes.ts";
import { fail, ok, orElse, shellWord, skipped, unreadable, type Finding } from "../finding.ts";

function serviceOf(facts: Facts, { platform, evidence }: RuntimeState): string {
  if (platform === "k3s") return bestEffort(facts.k3s)?.launch?.service ?? "k3s";
  if (platform === "microk8s") return platform;
  if (evidence.includes("rke2")) return "rke2-*";
  return evidence.includes("crio") ? "crio" : evidence.includes("cri-dockerd") ? "cri-docker" : "containerd";
}

function judgeState(facts: Facts, state: RuntimeState): Finding {
  if (state.isRunning) return ok(`the container runtime is running (${state.evidence})`);
  const service = serviceOf(facts, state);
  const sign = state.evidence.endsWith(".sock")
    ? `nothing listens on ${state.evidence}`
    : `it has no socket, but has left ${state.evidence}`;
  const [start, unit] =
    service === "microk8s"
      ? ["microk8s start", "snap.microk8s.daemon-containerd"]
      : [`systemctl ${service.includes("*") ? "restart --all" : "restart"} ${shellWord(service)}`, shellWord(service)];
  return fail(
    `the container runtime (${service}) is stopped, so no pod can start: ${sign}`,
    `Run \`${start}\`. If it stops again, \`journalctl -u ${unit}\` says why.`,
  );
}

/** For the checks that can go on without the answer. `unseen` says why there is none. */
export async function isRuntimeStopped(facts: Facts): Promise<{ isStopped: boolean; unseen: Finding[] }> {
  try {
    const states = await facts.runtimeStates();
    return { isStopped: states.length > 0 && !states.some(({ isRunning }) => isRunning), unseen: [] };
  } catch (error) {
    return { isStopped: false, unseen: [unreadable(error)] };
  }
}

export async function checkRuntime(facts: Facts): Promise<Finding[]> {
  const suspended = facts
    .runtimeProcesses()
    .filter(({ isSuspended }) => isSuspended)
    .map(({ name, pid }) =>
      fail(`the container runtime ${name} (process ${pid}) is stopped by a signal`, `Run \`kill -CONT ${pid}\`.`),
    );
  if (suspended.length > 0) return suspended;
  const states = await facts.runtimeStates();
  // With no config to say which runtime is the node's, a stopped one beside one that runs is a leftover.
  const isLeftover = ({ isRunning }: RuntimeState): boolean =>
    !isRunning && facts.setups.values.length === 0 && states.some((other) => other.isRunning);
  return orElse(
    states.filter((state) => !isLeftover(state)).map((state) => judgeState(facts, state)),
    skipped(
      "no container runtime is running, and none is known to have run pods here",
      "Start it, if this node has one.",
    ),
  );
}
