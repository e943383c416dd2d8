// Whether the runtime loads the right config, calls this plugin, can run it, and will still do so after a restart.
import { nodeLaunches } from "../../platform/components.ts";
import { howToReclaim } from "../advice.ts";
import type { Facts } from "../facts/facts.ts";
import { chainOf, loadWinner, type Winner } from "../facts/winners.ts";
import { fail, skipped, unread, unreadable, type Finding } from "../finding.ts";
import { judgeKeys, notReclaiming } from "./install/keys.ts";
import { judgeNextStart } from "./install/next-start.ts";
import { judgeChain, judgePrograms, judgeTools } from "./install/programs.ts";
import { judgeIpam } from "./install/winner.ts";

const KUBELETS = ["kubelet", "kubelite", "k3s server", "k3s agent"];

async function judgeWinner(facts: Facts, winner: Winner): Promise<Finding[]> {
  const { root } = facts;
  const { setup, first, file, conflist, multus } = winner;
  const { problem, fix } = loadWinner(root, winner, first);
  if (problem !== undefined) return [fail(`the runtime's config cannot be used: ${problem}`, fix)];
  const chain = [
    ...((setup.running?.callsLoopback ?? setup.runtime === "microk8s") ? ["loopback"] : []),
    ...(multus ? chainOf(multus) : []),
    ...chainOf(conflist),
  ];
  return [
    ...judgeKeys(root, winner, conflist, file),
    await judgeChain(root, winner, [...new Set(chain)]),
    ...(await judgePrograms(facts, winner)),
    await judgeIpam(root, winner),
    ...(await judgeNextStart(root, winner)),
  ];
}

function judgeLackOfConfig({ given, containerds }: Facts): Finding {
  if (given.network === undefined && containerds.length > 0 && KUBELETS.some((name) => nodeLaunches(name).length > 0)) {
    const fix =
      "Start the network's pod or daemon, which writes the config. If it is running, its log says why it has not.";
    return fail('the runtime has no network config, so every pod gets "cni plugin not initialized"', fix);
  }
  const needs = "Run it once the runtime has one, or name the folder of the configs in NETCONFPATH.";
  return skipped("no network config was found", needs);
}

export async function checkInstall(facts: Facts): Promise<Finding[]> {
  const { root } = facts;
  const { values, errors } = facts.winners();
  const findings = [
    ...unread(facts.setups.errors, "warn"),
    ...errors.map((error) =>
      unreadable(error, "fail", "No pod can start until you correct that file, or move it away."),
    ),
  ];
  for (const winner of values) findings.push(...(await judgeWinner(facts, winner)));
  for (const { network } of facts.sessions.values) {
    if (network.reclaim === "on" || values.some(({ conflist }) => conflist.name === network.name)) continue;
    const { plugin, file } = facts.podNetworks().values.find(({ name }) => name === network.name) ?? {};
    findings.push(notReclaiming(`network ${network.name}`, network.reclaim, howToReclaim(plugin, file)));
  }
  return [...(findings.length > 0 ? findings : [judgeLackOfConfig(facts)]), judgeTools(root)];
}
