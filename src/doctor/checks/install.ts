// Whether the runtime loads the right config, calls this plugin, can run it, and will still do so after a restart.
import { messageOf } from "../../core/errors.ts";
import { nodeLaunches } from "../../platform/components.ts";
import { howToReclaim } from "../advice.ts";
import type { Facts } from "../facts/facts.ts";
import { chainOf, loadWinner, type Winner } from "../facts/winners.ts";
import { fail, isDenied, orElse, skipped, unreadable, type Finding } from "../finding.ts";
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

export async function checkInstall(facts: Facts): Promise<Finding[]> {
  const { root, given } = facts;
  const { values, errors } = facts.winners();
  const findings = [
    ...facts.setups.errors.map((error) => unreadable(error, "warn")),
    ...errors.map((error) =>
      isDenied(error)
        ? unreadable(error)
        : fail(
            `the runtime's config cannot be used: ${messageOf(error)}`,
            "Correct that file, or move it out of its folder.",
          ),
    ),
  ];
  for (const winner of values) findings.push(...(await judgeWinner(facts, winner)));
  for (const { network } of facts.sessions.values) {
    if (network.reclaim === "on" || values.some(({ conflist }) => conflist.name === network.name)) continue;
    const { plugin, file } = facts.podNetworks().values.find(({ name }) => name === network.name) ?? {};
    findings.push(notReclaiming(`network ${network.name}`, network.reclaim, howToReclaim(plugin, file)));
  }
  const hasKubelet = (): boolean => KUBELETS.some((name) => nodeLaunches(name).length > 0);
  const withoutConfig =
    given.network === undefined && facts.containerds.length > 0 && hasKubelet()
      ? fail(
          'the runtime has no network config, so every pod gets "cni plugin not initialized"',
          "Start the network's own pod or daemon, such as flannel's, which writes the config. If it is running, its log says why it has not.",
        )
      : skipped(
          "no network config was found",
          "Run it once the runtime has one, or name the folder of the configs in NETCONFPATH.",
        );
  return [...orElse(findings, withoutConfig), judgeTools(root)];
}
