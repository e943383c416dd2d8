// A container runtime that is not running.
import type { Facts } from "../facts/facts.ts";
import type { RuntimeState } from "../facts/runtimes.ts";
import { fail, ok, orElse, shellWord, skipped, unread, type Finding } from "../finding.ts";

function serviceOf(facts: Facts, { platform, evidence }: RuntimeState): string {
  if (platform === "k3s") return facts.k3s?.launch?.service ?? "k3s";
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

export async function checkRuntime(facts: Facts): Promise<Finding[]> {
  const suspended = facts
    .runtimeProcesses()
    .filter(({ isSuspended }) => isSuspended)
    .map(({ name, pid }) =>
      fail(`the container runtime ${name} (process ${pid}) is stopped by a signal`, `Run \`kill -CONT ${pid}\`.`),
    );
  if (suspended.length > 0) return suspended;
  const { values: states, errors } = await facts.runtimeStates();
  // With no config to say which runtime is the node's, a stopped one beside one that runs is a leftover.
  const isLeftover = ({ isRunning }: RuntimeState): boolean =>
    !isRunning && facts.setups.values.length === 0 && states.some((other) => other.isRunning);
  const findings = states.filter((state) => !isLeftover(state)).map((state) => judgeState(facts, state));
  const message = "no container runtime is running, and none is known to have run pods here";
  return orElse([...findings, ...unread(errors)], skipped(message, "Start it, if this node has one."));
}
