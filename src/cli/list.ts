import { InvalidArgumentError, type Command } from "commander";
import { plural } from "../core/text.ts";
import { describeTally, isReclaimable, STATES, type State } from "../rules/verdict.ts";
import { inspect } from "../sweep/look.ts";
import type { Session } from "../store/session.ts";
import { isHeld, rememberedPods, sortedByAddress, totalCapacity, usageOf, type RangeUsage } from "../operator/usage.ts";
import { inReadingOrder, LEASE_HEADING, leaseRow, viewOf, type LeaseView } from "./shared/lease-view.ts";
import {
  addExample,
  addNetworkOptions,
  jsonOption,
  mapNetworks,
  warnOfPartialView,
  warnUnlessRoot,
  type NetworkOptions,
} from "./shared/options.ts";
import { selectBy } from "./shared/selector.ts";
import { isOnScreen, paint, print, printJson, printTable, printWrapped } from "./shared/terminal.ts";

const BAR_WIDTH = 30;

interface Listed {
  readonly session: Session;
  readonly usage: readonly RangeUsage[];
  /** Those of the `total` that the filters leave. */
  readonly leases: readonly LeaseView[];
  readonly total: number;
}

interface ListOptions extends NetworkOptions {
  readonly state?: readonly State[];
}

/** The flag may be repeated, or hold several states with commas. */
function parseStates(list: string, earlier: readonly State[] = []): State[] {
  const states = list.split(",").map((text) => STATES.find((state) => state === text.trim().toLowerCase()));
  if (states.includes(undefined)) throw new InvalidArgumentError(`The states are ${STATES.join(", ")}.`);
  return [...earlier, ...states.filter((state) => state !== undefined)];
}

async function listNetwork(session: Session, subject: string | undefined, options: ListOptions): Promise<Listed> {
  const { plan } = await inspect(session);
  const judgements = sortedByAddress(plan.judgements.filter(isHeld));
  warnOfPartialView(session, plan.problem);
  const leases = judgements.map((judgement) => {
    const view = viewOf(session.host, judgement);
    return judgement.lease.file
      ? view
      : { ...view, reason: `${view.reason} (its file was deleted; a sweep puts it back)` };
  });
  const chosen = selectBy(subject, leases).filter(({ state }) => options.state?.includes(state) ?? true);
  return { session, usage: usageOf(session.network, judgements), leases: chosen, total: leases.length };
}

function printUsage({ range, capacity, judgements, onRequest }: RangeUsage): void {
  const share = capacity === 0n ? 1 : judgements.length / Number(capacity);
  const filled = share < 1 ? Math.min(Math.ceil(share * BAR_WIDTH), BAR_WIDTH - 1) : BAR_WIDTH;
  const bar = [
    ["[", "dim"],
    ["#".repeat(filled), share >= 0.9 ? "red" : "green"],
    [`${".".repeat(BAR_WIDTH - filled)}] `, "dim"],
  ] as const;
  const tally = describeTally(judgements.map(({ verdict }) => verdict.state));
  const setAside = onRequest ? `  and ${onRequest.used}/${onRequest.capacity} on request` : "";
  printWrapped(bar, `${judgements.length}/${capacity.toString()}  ${range}${tally && `  (${tally})`}${setAside}`, 2);
}

function printSummary({ session, usage }: Listed): void {
  printWrapped([[`${session.network.name}  `, "bold"]], session.paths.leases, 2);
  usage.forEach(printUsage);
  if (usage.length === 0) print("Its ranges are not known: no config on this node gives them.");
  const leaked = usage.flatMap(({ judgements }) => judgements).filter(({ verdict }) => isReclaimable(verdict)).length;
  if (leaked > 0) printWrapped([], `Leaked, which means dead or ghost: ${plural(leaked, "address", "addresses")}.`, 2);
  const remembered = new Set(rememberedPods(session)?.map(({ address }) => address)).size;
  if (remembered > 0) print(`Remembered for pods that may come back: ${plural(remembered, "address", "addresses")}.`);
}

function printLeases({ leases, total }: Listed): void {
  if (leases.length > 0) printTable(LEASE_HEADING, inReadingOrder(leases).map(leaseRow));
  else print(total === 0 ? "No leases." : "No lease matches.");
}

/** On a screen the summaries come last, below all the tables. */
function printNetworks(networks: readonly Listed[]): void {
  networks.forEach((network, index) => {
    if (index > 0) print();
    if (isOnScreen()) print(paint(network.session.network.name, "bold"));
    else {
      printSummary(network);
      print();
    }
    printLeases(network);
  });
  for (const network of isOnScreen() ? networks : []) {
    print();
    printSummary(network);
  }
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
    .description("show who has each address, and which addresses have leaked. It changes nothing")
    .argument("[pod]", "only this pod, address or container ID. The start of a name is enough")
    .option("--state <state>", `only the leases in this state: ${STATES.join(", ")}`, parseStates);
  addNetworkOptions(command).addOption(jsonOption());
  addExample(command, "list web", 'show the leases of the pods whose name starts with "web"');
  command.action(async (subject: string | undefined, options: ListOptions) => {
    warnUnlessRoot();
    const networks = await mapNetworks(options, (session) => listNetwork(session, subject, options));
    if (options.json) return printJson({ networks: networks.map(toJson) });
    printNetworks(networks);
    if (networks.length === 0 && !process.exitCode) {
      print("No networks found. Name their folder with --data-dir if it is not the usual one.");
    }
  });
}
