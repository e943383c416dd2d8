import type { Command } from "commander";
import { plural } from "../core/text.ts";
import { describeTally } from "../rules/verdict.ts";
import { listFolder } from "../host/files.ts";
import { logLine } from "../host/output.ts";
import { inspect } from "../reclaim/judge.ts";
import { rehearse, type Outcome } from "../reclaim/outcome.ts";
import type { Session } from "../store/session.ts";
import { sweep } from "../reclaim/sweep.ts";
import { sortedByAddress } from "../operator/usage.ts";
import { LEASE_HEADING, leaseRow, viewOf, type LeaseView } from "./shared/lease-view.ts";
import {
  addExamples,
  addNetworkOptions,
  jsonOption,
  mapNetworks,
  markFailed,
  warnOfPartialView,
  warnUnlessRoot,
  type NetworkOptions,
} from "./shared/options.ts";
import { everyOption, repeat, type RepeatOptions } from "./shared/repeat.ts";
import { paint, print, printJson, printTable } from "./shared/terminal.ts";

const PROGRESS_EVERY_MS = 2000;

/** These fields are a public interface. */
interface Swept {
  readonly name: string;
  readonly dryRun: boolean;
  readonly freed: readonly LeaseView[];
  readonly kept: readonly LeaseView[];
}

async function sweepAsDryRun(session: Session): Promise<Outcome[]> {
  const assessment = await inspect(session);
  warnOfPartialView(session, assessment.problem);
  return rehearse(assessment, { occasion: "request", mode: session.network.reclaim === "off" ? "off" : "on" });
}

async function sweepForReal(session: Session, onProgress: (step: string) => void): Promise<readonly Outcome[]> {
  const options = { caller: { kind: "operator" }, occasion: "request", mode: "on", onProgress } as const;
  // The report says all that the log would.
  const { outcomes, problem } = await sweep({ ...session, log: () => undefined }, options);
  warnOfPartialView(session, problem);
  if (outcomes.some(({ hasFailed }) => hasFailed)) markFailed();
  return outcomes;
}

async function sweepNetwork(session: Session, wantsDryRun: boolean): Promise<Swept> {
  const { host, network, paths } = session;
  const dryRun = wantsDryRun || network.reclaim === "dry-run";
  if (network.reclaim !== "on") {
    logLine(`nothing is freed in ${network.name}: its config has "reclaim": "${network.reclaim}"`);
  }
  // A network that has never had a pod is left without a store.
  const isUnused =
    [listFolder(paths.leases), listFolder(paths.home), host.readCache(network).entries].flat().length === 0;
  let step = "judging its leases";
  const progress = setInterval(() => logLine(`${network.name}: ${step}...`), PROGRESS_EVERY_MS);
  const work =
    dryRun || isUnused || network.reclaim === "off"
      ? sweepAsDryRun(session)
      : sweepForReal(session, (next) => (step = next));
  const outcomes = sortedByAddress(await work.finally(() => clearInterval(progress)));
  const view = (outcome: Outcome): LeaseView => {
    const { obstacle, action, verdict } = outcome;
    const ofDeleted = {
      restored: "its deleted file was put back",
      freed: "it had lost its lease",
      kept: "its file is deleted",
    };
    const notes = [verdict.reason, obstacle ?? [], outcome.lease.file ? [] : ofDeleted[action]];
    return { ...viewOf(host, outcome), reason: notes.flat().join("; ") };
  };
  const having = (isFreed: boolean): LeaseView[] =>
    outcomes.filter(({ action }) => (action === "freed") === isFreed).map(view);
  return { name: network.name, dryRun, freed: having(true), kept: having(false) };
}

function printSwept({ name, dryRun, freed, kept }: Swept, index: number, isShown: (lease: LeaseView) => boolean): void {
  const [free, keep] = dryRun ? ["would free", "would keep"] : ["freed", "kept"];
  const tally = describeTally(kept.map(({ state }) => state));
  if (index > 0) print();
  print(
    `${paint(name, "bold")}: ${free} ${plural(freed.length, "lease")}, ${keep} ${kept.length}${tally && ` (${tally})`}`,
  );
  const rows = [
    ...freed.map((view) => [free, ...leaseRow(view)]),
    ...kept.filter(isShown).map((view) => [keep, ...leaseRow(view)]),
  ];
  if (rows.length === 0) return;
  print();
  printTable(["ACTION", ...LEASE_HEADING], rows);
}

interface SweepOptions extends NetworkOptions, RepeatOptions {
  readonly dryRun?: boolean;
}

async function sweepOnce(options: SweepOptions): Promise<void> {
  const networks = await mapNetworks(options, (session) => sweepNetwork(session, options.dryRun ?? false));
  if (options.json) {
    printJson({ networks });
    return;
  }
  // A log that is written for ever leaves out the living.
  networks.forEach((network, index) =>
    printSwept(network, index, ({ state }) => options.every === undefined || state !== "alive"),
  );
  if (networks.length === 0 && !process.exitCode) print("No networks found.");
}

export function addSweepCommand(program: Command): void {
  const command = program
    .command("sweep")
    .description("free the leases of dead sandboxes, fencing ghosts first")
    .option("--dry-run", "show what would be freed, and change nothing")
    .addOption(everyOption("sweep again at this interval until stopped"));
  addNetworkOptions(command).addOption(jsonOption());
  addExamples(command, [
    ["sweep --dry-run", "see what would go"],
    ["sweep --network cbr0", "sweep one network"],
  ]);
  command.action((options: SweepOptions) => {
    warnUnlessRoot();
    return repeat(options, () => sweepOnce(options));
  });
}
