// One JSON document for a bug report. Each part is built from fields that are known to hold no secret.
import os from "node:os";
import type { Command } from "commander";
import { messageOf } from "../core/errors.ts";
import { COMMIT, VERSION } from "../core/versions.ts";
import { openFacts } from "../doctor/facts/facts.ts";
import type { Winner } from "../doctor/facts/winners.ts";
import { runChecks } from "../doctor/run-checks.ts";
import { openHost } from "../host/host.ts";
import { findNetworks } from "../operator/networks.ts";
import type { Judgement, Plan } from "../rules/plan.ts";
import { readEventLog } from "../store/events.ts";
import { ipamKeysOf } from "../store/notes.ts";
import { openSession, type Session } from "../store/session.ts";
import { readAllLeases, readLeaseFilesAlone, readStore } from "../store/store.ts";
import { forSweep, look, OPERATORS_LOOK } from "../sweep/look.ts";
import { addExample, addNetworkOptions, warnUnlessRoot, type NetworkOptions } from "./shared/options.ts";
import { printJson } from "./shared/terminal.ts";

const LATEST_EVENTS = 200;

/** A part that cannot be read is named in `problems`, and is null. */
class Parts {
  readonly problems: { part: string; problem: string }[] = [];

  async read<Value>(part: string, read: () => Value | Promise<Value>): Promise<Value | null> {
    try {
      return await read();
    } catch (error) {
      this.problems.push({ part, problem: messageOf(error) });
      return null;
    }
  }
}

/** The view has the rest of each lease. */
function describePlan({ judgements, displaced, released, inventory, problem }: Plan): object {
  const describe = ({ address, lease: { containerId }, evidence, verdict, fileState, action }: Judgement): object => ({
    address,
    containerId,
    evidence,
    verdict,
    fileState,
    action,
  });
  return {
    judgements: judgements.map(describe),
    displaced: displaced.map(describe),
    released: released.map(describe),
    inventory,
    problem,
  };
}

async function describeNetwork(parts: Parts, session: Session): Promise<object> {
  const { network, paths } = session;
  const { name, dataDir } = network;
  const read = <Value>(part: string, get: () => Value | Promise<Value>): Promise<Value | null> =>
    parts.read(`${name}: ${part}`, get);
  const store =
    (await read("records", () => readStore(paths))) ?? (await read("lease files", () => readLeaseFilesAlone(paths)));
  const wider = forSweep(session);
  const seen =
    store &&
    (await read("view", () =>
      look(wider, store, { ...OPERATORS_LOOK, entersAll: true }).finally(() => wider.host.close()),
    ));
  return {
    name,
    config: { ...ipamKeysOf(network), dataDir },
    leases: store && (await read("leases", () => readAllLeases(store))),
    view: seen?.view ?? null,
    plan: seen && describePlan(seen.plan),
    events: await read("events", () => readEventLog(paths).events.slice(-LATEST_EVENTS)),
  };
}

/** A plugin's other keys can hold a token or a password, so only their names are given. */
function describeConflist({ file, conflist: { name, cniVersion, plugins } }: Winner): object {
  return {
    file,
    name,
    cniVersion,
    plugins: plugins.map((plugin) => ({ type: plugin.type, keys: Object.keys(plugin) })),
  };
}

async function report(options: NetworkOptions): Promise<void> {
  warnUnlessRoot();
  const parts = new Parts();
  const warn = (problem: string): void => void parts.problems.push({ part: "networks", problem });
  const host = openHost(options.root);
  const networks: object[] = [];
  for (const network of (await parts.read("networks", () => findNetworks(options, warn))) ?? []) {
    networks.push(await describeNetwork(parts, openSession(host, network, warn)));
  }
  const facts = await parts.read("doctor", () => openFacts(options, () => undefined));
  printJson({
    time: new Date().toJSON(),
    versions: {
      plugin: VERSION,
      commit: COMMIT,
      node: process.version,
      kernel: os.release(),
      architecture: process.arch,
    },
    runtimes: facts && (await parts.read("runtimes", () => facts.runtimeProcesses().map(({ name }) => name))),
    conflists: facts && (await parts.read("conflists", () => facts.winners().values.map(describeConflist))),
    networks,
    findings: facts && (await parts.read("doctor", () => runChecks(facts))),
    problems: parts.problems,
  });
}

export function addReportCommand(program: Command): void {
  const command = program
    .command("report")
    .description("print one JSON document for a bug report. It changes nothing, and holds no secret");
  addExample(addNetworkOptions(command), "report > report.json", "write a file to attach to a bug report");
  command.action(report);
}
