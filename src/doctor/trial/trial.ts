// `doctor --try`: one sandbox's ADD and DEL, on the node's real network and store.
import { randomBytes } from "node:crypto";
import { messageOf } from "../../core/errors.ts";
import { PROGRAM } from "../../core/versions.ts";
import { bestEffort } from "../../host/files.ts";
import { searchPath } from "../../host/find-tool.ts";
import { BUNDLED_TOOL_FOLDERS } from "../../host/known-paths.ts";
import { ip } from "../../host/net/ip.ts";
import { deleteLink } from "../../host/net/teardown.ts";
import { logLine } from "../../host/output.ts";
import { readProc } from "../../host/proc/identity.ts";
import { readInterfaces, type Interface } from "../../host/net/interfaces.ts";
import { hasLostMac } from "../../platform/node-network.ts";
import type { Facts } from "../facts/facts.ts";
import type { Winner } from "../facts/winners.ts";
import { ok, orElse, skipped, some, type Finding } from "../finding.ts";
import { addChain, deleteChain, tryHostPort } from "./chain.ts";
import { watchFiles } from "./leftovers.ts";
import { openTrialNetns } from "./sandbox.ts";
import { INTERFACE, observe, type Observed } from "./observe.ts";

/** After Ctrl-C, a plugin gets this long to finish by itself. */
const GRACE_SECONDS = 2;
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const warnOfLeftover = (error: unknown): void =>
  logLine(`the trial may have left something behind: ${messageOf(error)}`);

/** Plugins inherit the runtime's, with its PATH and its libraries. */
function runtimeEnvironment(facts: Facts, { setup }: Winner): Record<string, string> {
  const processes = setup.runtime === undefined ? [] : facts.runtimeProcesses();
  const environs = processes.flatMap(({ pid }) => bestEffort(() => readProc(`${pid}/environ`)) ?? []);
  // Docker's containerd may run beside microk8s's or k3s's.
  const environ = environs.find((text) => setup.runtime === "flannel" || text.includes(`/${setup.runtime ?? ""}/`));
  if (environ === undefined) return { PATH: [...searchPath(), ...BUNDLED_TOOL_FOLDERS].join(":") };
  return Object.fromEntries(
    Array.from(environ.matchAll(/([^=\0]+)=([^\0]*)/g), ([, name = "", value = ""]) => [name, value]),
  );
}

/** The kernel would delete them with the netns, but only some time later. It hands a physical device back by itself. */
async function deleteVeths(netnsPath: string): Promise<void> {
  for (const { index, kind } of await readInterfaces({ netnsPath })) {
    if (kind === "veth") await deleteLink({ index }, netnsPath);
  }
}

/** An old bridge plugin fails every later ADD on a bridge that has lost its MAC, so the trial must not leave one. */
async function restoreMacs(before: readonly Interface[]): Promise<void> {
  for (const { name, index } of (await readInterfaces()).filter(hasLostMac)) {
    if (before.some((link) => link.index === index && hasLostMac(link))) continue;
    const mac = `02${randomBytes(5).toString("hex").replace(/../g, ":$&")}`;
    await ip(["link", "set", "dev", name, "address", mac]);
  }
}

async function addAndDelete(facts: Facts, winner: Winner, stop: AbortSignal, kill: AbortSignal): Promise<Finding[]> {
  const { root } = facts;
  const id = randomBytes(32).toString("hex");
  const tidyFiles = watchFiles(root, winner.conflist, id);
  const linksBefore = await readInterfaces();
  const netns = await openTrialNetns();
  const env = {
    ...runtimeEnvironment(facts, winner),
    CNI_CONTAINERID: id,
    CNI_NETNS: netns.path,
    CNI_IFNAME: INTERFACE,
    CNI_PATH: winner.pluginPath.join(":"),
    CNI_ARGS: `IgnoreUnknown=1;K8S_POD_NAMESPACE=${PROGRAM};K8S_POD_NAME=doctor-try-${id.slice(0, 8)}`,
  };
  const chain = { root, winner, env };
  let observed: Observed = { addresses: [], faults: [], remarks: [] };
  try {
    const added = await addChain(chain, stop, kill);
    const faults = added.failure ? [added.failure] : [];
    try {
      if (!added.failure && !stop.aborted) {
        observed = await observe(facts, chain, added.result, stop);
        faults.push(...observed.faults, ...(await tryHostPort(chain, added.result, kill)));
      }
    } finally {
      const failures = await deleteChain(chain, added);
      if (!added.failure) faults.push(...failures);
    }
    if (stop.aborted) return [skipped("the trial was interrupted", "Let it finish.")];
    const said = [`a sandbox got ${some(observed.addresses)} with ${winner.file}`, ...observed.remarks];
    return orElse(faults, ok(`${said.join(", ")}, and it was removed`));
  } finally {
    await deleteVeths(netns.path).catch(warnOfLeftover);
    await restoreMacs(linksBefore).catch(warnOfLeftover);
    // Or the node would send the address's next owner's packets to the trial's MAC.
    for (const address of observed.addresses) await ip(["neigh", "flush", "to", address]).catch(warnOfLeftover);
    await netns.close().then(tidyFiles).catch(warnOfLeftover);
  }
}

/** A signal ends the process only once the trial has been cleared away. */
export async function runTrial(facts: Facts, winner: Winner): Promise<Finding[]> {
  const [stop, kill] = [new AbortController(), new AbortController()];
  let received: NodeJS.Signals | undefined;
  const onSignal = (signal: NodeJS.Signals): void => {
    received ??= signal;
    stop.abort();
    setTimeout(() => kill.abort(), GRACE_SECONDS * 1000).unref();
  };
  for (const signal of SIGNALS) process.on(signal, onSignal);
  try {
    return await addAndDelete(facts, winner, stop.signal, kill.signal);
  } finally {
    for (const signal of SIGNALS) process.off(signal, onSignal);
    if (received) process.kill(process.pid, received);
  }
}
