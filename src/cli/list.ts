import type { Command } from "commander";
import { plural } from "../core/text.ts";
import { describeTally } from "../rules/verdict.ts";
import { inspect } from "../sweep/look.ts";
import type { Session } from "../store/session.ts";
import { isHeld, rememberedPods, sortedByAddress, totalCapacity, usageOf, type RangeUsage } from "../operator/usage.ts";
import { LEASE_HEADING, leaseRow, viewOf, type LeaseView } from "./shared/lease-view.ts";
import {
  addExamples,
  addNetworkOptions,
  jsonOption,
  mapNetworks,
  warnOfPartialView,
  warnUnlessRoot,
  type NetworkOptions,
} from "./shared/options.ts";
import { paint, print, printJson, printTable } from "./shared/terminal.ts";

const BAR_WIDTH = 30;

interface Listed {
  readonly session: Session;
  readonly usage: readonly RangeUsage[];
  readonly leases: readonly LeaseView[];
}

async function listNetwork(session: Session): Promise<Listed> {
  const { plan } = await inspect(session);
  const judgements = sortedByAddress(plan.judgements.filter(isHeld));
  warnOfPartialView(session, plan.problem);
  const leases = judgements.map((judgement) => {
    const view = viewOf(session.host, judgement);
    return judgement.lease.file
      ? view
      : { ...view, reason: `${view.reason} (its file was deleted; a sweep puts it back)` };
  });
  return { session, usage: usageOf(session.network, judgements), leases };
}

function usageBar({ range, capacity, judgements, onRequest }: RangeUsage): string {
  const share = capacity === 0n ? 1 : judgements.length / Number(capacity);
  const filled = share < 1 ? Math.min(Math.ceil(share * BAR_WIDTH), BAR_WIDTH - 1) : BAR_WIDTH;
  const bar = paint("#".repeat(filled), share >= 0.9 ? "red" : "green") + paint(".".repeat(BAR_WIDTH - filled), "dim");
  const tally = describeTally(judgements.map(({ verdict }) => verdict.state));
  const setAside = onRequest ? `  and ${onRequest.used}/${onRequest.capacity} on request` : "";
  return `[${bar}] ${judgements.length}/${capacity.toString()}  ${range}${tally && `  (${tally})`}${setAside}`;
}

function printNetwork({ session, usage, leases }: Listed, index: number): void {
  if (index > 0) print();
  print(`${paint(session.network.name, "bold")}  ${paint(session.paths.leases, "dim")}`);
  for (const range of usage) print(usageBar(range));
  if (usage.length === 0) print("Its ranges are not known: no config on this node gives them.");
  const remembered = new Set(rememberedPods(session)?.map(({ address }) => address)).size;
  if (remembered > 0) print(`Remembered for pods that may come back: ${plural(remembered, "address", "addresses")}.`);
  print();
  if (leases.length > 0) printTable(LEASE_HEADING, leases.map(leaseRow));
  else print("No leases.");
}

function toJson({ session, usage, leases }: Listed): object {
  const { name, dataDir } = session.network;
  const ranges = usage.map(({ range, capacity, judgements, onRequest }) => ({
    range,
    capacity: Number(capacity),
    used: judgements.length,
    onRequest,
  }));
  return { name, dataDir, capacity: totalCapacity(usage) ?? null, ranges, leases, remembered: rememberedPods(session) };
}

export function addListCommand(program: Command): void {
  const command = program
    .command("list")
    .description("show every lease, with its verdict and the reason; changes nothing");
  addNetworkOptions(command).addOption(jsonOption());
  addExamples(command, [
    ["list", "all of the node's networks, under host-local too"],
    ["list --network cbr0 --json", "one network, for a script"],
  ]);
  command.action(async (options: NetworkOptions) => {
    warnUnlessRoot();
    const networks = await mapNetworks(options, listNetwork);
    if (options.json) return printJson({ networks: networks.map(toJson) });
    networks.forEach(printNetwork);
    if (networks.length === 0 && !process.exitCode) {
      print("No networks found. Name their folder with --data-dir if it is not the usual one.");
    }
  });
}
