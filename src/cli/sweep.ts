import type { Command } from "commander";
import { plural } from "../core/text.ts";
import { describeTally } from "../rules/verdict.ts";
import { listFolder } from "../host/files.ts";
import { logLine } from "../host/output.ts";
import { readCache } from "../host/runtime/cni-cache.ts";
import type { Judgement } from "../rules/plan.ts";
import type { SweepRequest } from "../rules/sweep-request.ts";
import { awaitSweepLock } from "../store/running-sweep.ts";
import type { Session } from "../store/session.ts";
import { prepareStore } from "../store/transaction.ts";
import type { Outcome } from "../sweep/ledger.ts";
import { forSweep, inspect, OPERATORS_LOOK } from "../sweep/look.ts";
import { describeError, reportedLeases } from "../sweep/report.ts";
import { sweep } from "../sweep/sweep.ts";
import { sortedByAddress } from "../operator/usage.ts";
import { inReadingOrder, LEASE_HEADING, leaseRow, viewOf, type LeaseView } from "./shared/lease-view.ts";
import {
  addExample,
  addNetworkOptions,
  jsonOption,
  mapNetworks,
  markFailed,
  warnOfPartialView,
  warnUnlessRoot,
  type NetworkOptions,
} from "./shared/options.ts";
import { everyOption, repeat, type RepeatOptions } from "./shared/repeat.ts";
import { isOnScreen, print, printJson, printTable, printWrapped } from "./shared/terminal.ts";

const PROGRESS_EVERY_MS = 2000;

/** These fields are a public interface. */
interface Swept {
  readonly name: string;
  readonly dryRun: boolean;
  readonly freed: readonly LeaseView[];
  readonly kept: readonly LeaseView[];
  /** What could not be torn down, of the leases that were freed all the same. */
  readonly errors: readonly string[];
}

interface Row extends Judgement {
  readonly outcome: Outcome;
  readonly obstacle: string | undefined;
}

interface Result {
  readonly rows: readonly Row[];
  readonly errors: readonly string[];
}

async function sweepAsDryRun(session: Session, request: SweepRequest): Promise<Result> {
  const reclaim = session.network.reclaim === "off" ? "off" : "on";
  const { plan } = await inspect({ ...session, network: { ...session.network, reclaim } }, request);
  warnOfPartialView(session, plan.problem);
  const leases = [...plan.judgements, ...plan.displaced.filter(({ action }) => action.kind === "free")];
  const toRow = (lease: Judgement): Row => ({
    ...lease,
    outcome: lease.action.kind === "free" ? "freed" : "kept",
    obstacle: lease.action.obstacle,
  });
  return { rows: leases.map(toRow), errors: [] };
}

async function sweepForReal(session: Session, request: SweepRequest): Promise<Result> {
  prepareStore(session.paths);
  const lock = await awaitSweepLock(session);
  // The result says all that the log would.
  const quietly = forSweep({ ...session, log: () => undefined });
  const { looks, last } = await sweep(quietly, lock, { ...request, scope: "reclaim" }).finally(() => lock.release());
  warnOfPartialView(session, last.plan.problem);
  const rows = looks.flatMap(({ plan, ledger }) =>
    reportedLeases(plan, ledger)
      .map((lease): Row => ({
        ...lease,
        outcome: ledger.outcomeOf(lease),
        obstacle: ledger.obstacleTo(lease)?.message ?? lease.action.obstacle,
      }))
      .filter(({ outcome }) => outcome === "freed" || (ledger === last.ledger && outcome !== "forgotten")),
  );
  const listed = new Set(reportedLeases(last.plan, last.ledger));
  const errors = last.ledger.errors
    .filter(({ keepsLease, lease }) => !keepsLease || !listed.has(lease))
    .map((error) => describeError(last, error));
  errors.forEach((error) => logLine(error));
  if (last.ledger.errors.length > 0) markFailed();
  return { rows, errors };
}

async function sweepNetwork(session: Session, options: SweepOptions): Promise<Swept> {
  const { host, network, paths } = session;
  const dryRun = options.dryRun === true || network.reclaim === "dry-run";
  if (network.reclaim !== "on") {
    logLine(`nothing is freed in ${network.name}: its config has "reclaim": "${network.reclaim}"`);
  }
  // A network that has never had a pod is left without a store.
  const isUnused =
    [...listFolder(paths.leases), ...listFolder(paths.home)].length === 0 &&
    readCache(host.root, network).entries.length === 0;
  const request: SweepRequest = { ...OPERATORS_LOOK, caller: { kind: "operator", assumesNode: options.assumeNode } };
  const progress = setInterval(() => logLine(`${network.name}: still sweeping...`), PROGRESS_EVERY_MS);
  const work = dryRun || isUnused || network.reclaim === "off" ? sweepAsDryRun : sweepForReal;
  const { rows, errors } = await work(session, request).finally(() => clearInterval(progress));
  const view = (row: Row): LeaseView => {
    const { obstacle, outcome, verdict, lease } = row;
    const ofDeleted =
      outcome === "restored"
        ? "its deleted file was put back"
        : outcome === "freed"
          ? "it had lost its lease"
          : "its file is deleted";
    return {
      ...viewOf(host, row),
      reason: [verdict.reason, obstacle ?? [], lease.file ? [] : ofDeleted].flat().join("; "),
    };
  };
  const having = (isFreed: boolean): LeaseView[] =>
    sortedByAddress(rows.filter(({ outcome }) => (outcome === "freed") === isFreed)).map(view);
  return { name: network.name, dryRun, freed: having(true), kept: having(false), errors };
}

function printSwept({ name, dryRun, freed, kept }: Swept, index: number, isShown: (lease: LeaseView) => boolean): void {
  const [free, keep] = dryRun ? ["would free", "would keep"] : ["freed", "kept"];
  const tally = describeTally(kept.map(({ state }) => state));
  const summary = `: ${free} ${plural(freed.length, "lease")}, ${keep} ${kept.length}${tally && ` (${tally})`}`;
  const printSummary = (): void => printWrapped([[name, "bold"]], summary, 2);
  const rows = inReadingOrder([
    ...freed.map((view) => ({ ...view, done: free })),
    ...kept.filter(isShown).map((view) => ({ ...view, done: keep })),
  ]).map((row) => [row.done, ...leaseRow(row)]);
  const printRows = (): void => printTable(["ACTION", ...LEASE_HEADING], rows);
  const parts =
    rows.length === 0 ? [printSummary] : isOnScreen() ? [printRows, printSummary] : [printSummary, printRows];
  parts.forEach((printPart, position) => {
    if (index + position > 0) print();
    printPart();
  });
}

interface SweepOptions extends NetworkOptions, RepeatOptions {
  readonly dryRun?: boolean;
  readonly assumeNode?: boolean;
}

async function sweepOnce(options: SweepOptions): Promise<void> {
  const networks = await mapNetworks(options, (session) => sweepNetwork(session, options));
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
    .description("free leaked addresses, and remove what their pods left behind")
    .option("--dry-run", "show what would be freed, and change nothing")
    .option("--assume-node", "take this container for the node, as after a restart of a kind or k3d node")
    .addOption(everyOption("sweep again at this interval until stopped"));
  addNetworkOptions(command).addOption(jsonOption());
  addExample(command, "sweep --dry-run", "see what would be freed");
  command.action((options: SweepOptions) => {
    warnUnlessRoot();
    return repeat(options, () => sweepOnce(options));
  });
}
