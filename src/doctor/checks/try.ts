// Whether a pod can start, learnt by starting a sandbox.
import { PROGRAM } from "../../core/versions.ts";
import { readConflist } from "../../platform/conflists.ts";
import { isOutsideNodeNetns } from "../../host/proc/place.ts";
import type { Facts } from "../facts/facts.ts";
import { loadWinner, type Winner } from "../facts/winners.ts";
import { AS_ROOT, fail, orElse, skipped, unread, type Finding } from "../finding.ts";
import { runTrial } from "../trial/trial.ts";

/** These look the pod up in the API server, where the trial's is not. */
const NEEDS_A_REAL_POD = /^(calico|cilium|multus|aws-cni|azure-vnet|ovn-k8s|kube-ovn|antrea)/;

/** `--network` may name a config that does not win, such as one of podman's. */
function namedBy({ root, given }: Facts, winner: Winner): Winner {
  if (given.network === undefined || winner.conflist.name === given.network) return winner;
  const named = winner.losers.flatMap((file) => {
    const conflist = readConflist(root, file).value;
    return conflist && conflist.name === given.network ? [{ ...winner, file, conflist }] : [];
  });
  return named[0] ?? winner;
}

async function tryWinner(facts: Facts, winner: Winner): Promise<Finding[]> {
  const { file, first, conflist, multus } = winner;
  const { problem, fix } = loadWinner(facts.root, winner, multus && file === first ? first : file);
  if (problem !== undefined) return [fail(`the runtime cannot load its config: ${problem}`, fix)];
  const plugin = conflist.plugins.find(({ type }) => NEEDS_A_REAL_POD.test(type));
  if (plugin) {
    return [skipped(`${plugin.type} in ${file} serves only pods that the API server knows`, "Start a real pod.")];
  }
  const { config, plugin: allocator } = facts.podNetworks().values.find(({ name }) => name === conflist.name) ?? {};
  if (allocator?.capabilities?.ipRanges && config?.rangeSets.length === 0) {
    return [skipped(`${file} leaves its ranges to the runtime, which alone knows them`, "Start a real pod.")];
  }
  return runTrial(facts, winner);
}

export async function checkTry(facts: Facts): Promise<Finding[]> {
  if (!facts.given.try) {
    return [skipped("no sandbox was started", `\`${PROGRAM} doctor --try\` starts one, and removes it again.`)];
  }
  if (process.geteuid?.() !== 0 || isOutsideNodeNetns()) {
    return [skipped("a sandbox cannot be started from here", AS_ROOT)];
  }
  const { values, errors } = facts.winners();
  const findings = unread(errors, "fail");
  const wanted = new Map(values.map((winner) => namedBy(facts, winner)).map((winner) => [winner.file, winner]));
  for (const winner of wanted.values()) findings.push(...(await tryWinner(facts, winner)));
  return orElse(findings, skipped("there is no network config to try", "Run it once the runtime has one."));
}
