import fs from "node:fs";
import { text as readText } from "node:stream/consumers";
import { InvalidArgumentError, type Command } from "commander";
import { parseAddressOrCidr, parseCidr, parseSpan } from "../core/address.ts";
import { errnoOf, messageOf } from "../core/errors.ts";
import { splitList } from "../platform/formats/flag-words.ts";
import { parseNodeList, type ClusterNode } from "../platform/formats/node-list.ts";
import { plural, printable, quote } from "../core/text.ts";
import { PROGRAM } from "../core/versions.ts";
import { CHECKS, runChecks, type CheckedFinding } from "../doctor/run-checks.ts";
import { openFacts, type Facts } from "../doctor/facts/facts.ts";
import type { Given } from "../doctor/facts/given.ts";
import type { Status } from "../doctor/finding.ts";
import { logLine } from "../host/output.ts";
import {
  addExample,
  addNetworkOptions,
  jsonOption,
  markFailed,
  warnUnlessRoot,
  type NetworkOptions,
} from "./shared/options.ts";
import { print, printJson, printWrapped, type Colour } from "./shared/terminal.ts";

/** In the order in which they are printed. */
const STATUS_COLOURS = new Map<Status, Colour>([
  ["fail", "red"],
  ["warn", "yellow"],
  ["ok", "green"],
  ["skipped", "dim"],
]);
const INDENT = 6;

interface DoctorOptions extends NetworkOptions, Given {
  readonly nodeJson?: string;
  readonly verbose?: boolean;
}

/** The parser of a flag that may be repeated, or hold several values with commas. */
function listOf<Value>(what: string, parse: (text: string) => Value | undefined) {
  return (list: string, earlier: readonly Value[] = []): Value[] => {
    const items = splitList(list);
    const values = (items.length > 0 ? items : [list]).map((text) => {
      const value = parse(text);
      if (value === undefined) throw new InvalidArgumentError(`${quote(text)} is not ${what}.`);
      return value;
    });
    return [...earlier, ...values];
  };
}

/** The file may be a pipe, and is never under `--root`. */
async function readNodes(command: Command, file: string): Promise<ClusterNode[]> {
  const name = file === "-" ? "the standard input" : file;
  try {
    const text = file === "-" ? await readText(process.stdin) : fs.readFileSync(file, "utf8");
    return parseNodeList(name, text);
  } catch (error) {
    const cause = errnoOf(error) === undefined ? messageOf(error) : `${name} cannot be read: ${messageOf(error)}`;
    return command.error(`error: --node-json: ${printable(cause)}`);
  }
}

function printFindings(findings: readonly CheckedFinding[], isVerbose: boolean): void {
  for (const [status, colour] of STATUS_COLOURS) {
    if (!isVerbose && (status === "ok" || status === "skipped")) continue;
    for (const { check, message, fix } of findings.filter((finding) => finding.status === status)) {
      printWrapped(
        [
          [`${status.padEnd(INDENT - 2)}  `, colour],
          [`${check}  `, "bold"],
        ],
        message,
        INDENT,
      );
      const lead = " ".repeat(INDENT) + (status === "skipped" ? "needs: " : "fix: ");
      if (fix !== null) printWrapped([[lead, "cyan"]], fix, INDENT);
      print();
    }
  }
}

async function calledReleases({ winners, programsOf }: Facts): Promise<string[]> {
  const programs = await Promise.all(winners().values.map(programsOf));
  return programs.flat().flatMap(({ release }) => release ?? []);
}

function summaryOf(findings: readonly CheckedFinding[], versions: Iterable<string>, options: DoctorOptions): string {
  const countOf = (status: Status): number => findings.filter((finding) => finding.status === status).length;
  return [
    `${plural(countOf("fail"), "failure")}, ${plural(countOf("warn"), "warning")}.`,
    `${countOf("ok")} ok, ${countOf("skipped")} skipped${options.verbose ? "" : " (--verbose lists them)"}.`,
    [...new Set(versions)].map((version) => `The runtime calls ${PROGRAM} ${version}.`),
    options.try ? [] : "With --try, it starts a sandbox for real.",
  ]
    .flat()
    .join(" ");
}

function outcomeOfTrial(findings: readonly CheckedFinding[]): string | undefined {
  const trials = findings.filter(({ check }) => check === "try");
  const tried = trials.find(({ status }) => status === "ok" || status === "skipped");
  const hasPassed = tried?.status === "ok" && trials.every(({ status }) => status !== "fail");
  return tried && `${hasPassed ? "A pod can start. " : ""}Tried: ${tried.message}.`;
}

export function addDoctorCommand(program: Command): void {
  const cidrs = listOf("a CIDR, such as 10.244.0.0/16", parseCidr);
  const addresses = listOf("an IP address", parseAddressOrCidr);
  const names = listOf("an interface's name or address", (text) => (/^[^\s,]+$/.test(text) ? text : undefined));
  const spans = listOf("an address, a CIDR or FIRST-LAST", parseSpan);
  const command = program
    .command("doctor")
    .description("find why this node's pods get no network, and say how to fix it")
    .option("--try", "also start a sandbox with the runtime's config, and remove it; without this, nothing is changed")
    .option("--verbose", "also list what passed and what was skipped")
    .option("--pod-cidr <cidr>", "the whole cluster's pod CIDR (default: as the node's settings have it)", cidrs)
    .option("--service-cidr <cidr>", "the cluster's service CIDR (default: as the node's settings have it)", cidrs)
    .option("--iface <name|address>", "an --iface meant for flanneld", names)
    .option("--public-ip <address>", "a --public-ip meant for flanneld", addresses)
    .option("--vip <address>", "a virtual IP, beside those in kube-vip's manifests", addresses)
    .option("--node-ip <address>", "the own address of a node of the cluster", addresses)
    .option("--lb-range <range>", "a load balancer's pool, as a CIDR or FIRST-LAST", spans)
    .option("--node-json <file>", "the output of `kubectl get nodes -o json`, or - for the standard input");
  addNetworkOptions(command).addOption(jsonOption());
  command.addHelpText(
    "after",
    `\nRepeat a flag for addresses or ranges to give several, or separate them with commas.\nIt exits 1 if a check fails. The checks:\n  ${CHECKS.map(({ name }) => name).join(", ")}`,
  );
  addExample(command, "doctor --try", "see whether a pod can start, and why not");
  command.action(async (options: DoctorOptions) => {
    const nodes = options.nodeJson === undefined ? undefined : await readNodes(command, options.nodeJson);
    warnUnlessRoot();
    const facts = await openFacts({ ...options, nodes }, logLine);
    const findings = await runChecks(facts);
    if (findings.some(({ status }) => status === "fail")) markFailed();
    if (options.json) return printJson({ findings });
    printFindings(findings, options.verbose ?? false);
    printWrapped([], summaryOf(findings, await calledReleases(facts), options), 0);
    const outcome = options.try ? outcomeOfTrial(findings) : undefined;
    if (outcome !== undefined) printWrapped([], outcome, 0);
  });
}
