// Whether a pod can start, learnt by starting a sandbox.
import { PROGRAM } from "../../core/versions.ts";
import { readConflist } from "../../platform/conflists.ts";
import { isOutsideNodeNetns } from "../../host/proc/vantage.ts";
import type { Facts } from "../facts/facts.ts";
import { loadWinner, type Winner } from "../facts/winners.ts";
import { AS_ROOT, fail, ok, orElse, skipped, some, unreadable, warn, type Finding } from "../finding.ts";
import { runTrial, type Trial } from "../trial/trial.ts";

/** These look the pod up in the API server, where the trial's is not. */
const NEEDS_A_REAL_POD = /^(calico|cilium|multus|aws-cni|azure-vnet|ovn-k8s|kube-ovn|antrea)/;

const AFTER_THE_OTHERS = "Mend the other failures first, if there are any.";

function judgeTrial({ file }: Winner, trial: Trial): Finding[] {
  const { addFailure, delFailures, addresses, missing, gateways, traffic, hostPortProblem } = trial;
  if (trial.wasInterrupted) return [skipped("the trial was interrupted", "Let it finish.")];
  if (addFailure) {
    const { plugin, words } = addFailure;
    return [
      fail(
        `no pod can start with ${file}: the plugin ${plugin} failed at ADD: ${words}`,
        `${AFTER_THE_OTHERS} Otherwise, correct what ${plugin} names.`,
      ),
    ];
  }
  const lookAtChain = `${AFTER_THE_OTHERS} Otherwise, look at the plugins of ${file}.`;
  const faults = [
    addresses.length === 0 ? fail(`the plugins of ${file} succeed, but give a pod no address`, lookAtChain) : [],
    missing.length > 0
      ? fail(`the plugins of ${file} report ${some(missing)}, which is not on the pod's interface`, lookAtChain)
      : [],
    ...traffic,
    hostPortProblem === undefined
      ? []
      : warn(
          `no pod with a hostPort can start: portmap failed: ${hostPortProblem}`,
          "Install or repair the iptables or nft that it names.",
        ),
    ...gateways
      .filter(({ answer }) => answer === "no")
      .map(({ address, isUsed }) =>
        (isUsed ? fail : warn)(
          `a sandbox got ${some(addresses)} with ${file}, but its gateway ${address} does not answer`,
          `${AFTER_THE_OTHERS} Otherwise, correct the "gateway", or the link to it. A bridge has the gateway only with "isGateway": true.`,
        ),
      ),
    ...delFailures.map(({ plugin, words }) =>
      fail(
        `no pod can end with ${file}: the plugin ${plugin} failed at DEL: ${words}`,
        `${AFTER_THE_OTHERS} Otherwise, correct what ${plugin} names.`,
      ),
    ),
  ].flat();
  const said = gateways.map(
    ({ address, answer }) => `, its gateway ${address} ${answer === "yes" ? "answered" : "could not be asked"}`,
  );
  return orElse(faults, ok(`a sandbox got ${some(addresses)} with ${file}${said.join("")}, and it was removed`));
}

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
  return judgeTrial(winner, await runTrial(facts, winner));
}

export async function checkTry(facts: Facts): Promise<Finding[]> {
  if (!facts.given.try) {
    return [skipped("no sandbox was started", `\`${PROGRAM} doctor --try\` starts one, and removes it again.`)];
  }
  if (process.geteuid?.() !== 0 || isOutsideNodeNetns()) {
    return [skipped("a sandbox cannot be started from here", AS_ROOT)];
  }
  const { values, errors } = facts.winners();
  const findings = errors.map((error) => unreadable(error, "fail"));
  const wanted = new Map(values.map((winner) => namedBy(facts, winner)).map((winner) => [winner.file, winner]));
  for (const winner of wanted.values()) findings.push(...(await tryWinner(facts, winner)));
  return orElse(findings, skipped("there is no network config to try", "Run it once the runtime has one."));
}
