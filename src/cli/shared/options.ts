// What the commands share: their flags, their exit codes, and finding the networks.
import fs from "node:fs";
import path from "node:path";
import { InvalidArgumentError, Option, type Command } from "commander";
import { messageOf } from "../../core/errors.ts";
import { PROGRAM } from "../../core/versions.ts";
import { bestEffort, isSameFile } from "../../host/files.ts";
import { openHost } from "../../host/host.ts";
import { logLine } from "../../host/output.ts";
import { findNetworks, type NetworkFilter } from "../../operator/networks.ts";
import { openSession, type Session } from "../../store/session.ts";

export const ExitCode = { success: 0, failure: 1, usage: 2 } as const;

export interface NetworkOptions extends NetworkFilter {
  readonly json?: boolean;
}

export function markFailed(): void {
  process.exitCode = ExitCode.failure;
}

/** For the commands that run until they are stopped. Any step of a sweep is safe to interrupt. */
export function exitOnSignals(): void {
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => process.exit(ExitCode.success));
}

function parseRoot(text: string): string {
  if (!bestEffort(() => fs.statSync(text))?.isDirectory()) throw new InvalidArgumentError("It is not a directory.");
  return path.resolve(text);
}

/** The DaemonSet and `kubectl debug node` mount the node there. */
const NODE_IN_A_POD = "/host";

/** PID 1's root proves that the folder is the node. */
const defaultRoot = (): string =>
  isSameFile(NODE_IN_A_POD, "/proc/1/root") && !isSameFile("/", "/proc/1/root") ? NODE_IN_A_POD : "/";

/** A pod without the node's PIDs or SYS_PTRACE has no such proof, and would report an empty node with no word of why. */
export function warnOfUnusedNodeMount(command: Command): void {
  const isUnused = command.getOptionValueSource("root") === "default" && command.getOptionValue("root") === "/";
  if (isUnused && fs.existsSync(`${NODE_IN_A_POD}/var/lib`) && !isSameFile("/", NODE_IN_A_POD)) {
    logLine(`looking at /. If the node is mounted at ${NODE_IN_A_POD}, add --root ${NODE_IN_A_POD}`);
  }
}

export const rootOption = (): Option =>
  new Option("--root <dir>", "where the node's file system is mounted").default(defaultRoot()).argParser(parseRoot);

export const jsonOption = (): Option => new Option("--json", "print JSON");

export function addNetworkOptions(command: Command): Command {
  return command
    .option("--network <name>", "only this network")
    .option("--data-dir <dir>", "only this data directory, as a path on the node (default: all that are configured)")
    .addOption(rootOption());
}

/** Each example is its arguments, and what they do. */
export const addExample = (command: Command, args: string, effect: string): Command =>
  command.addHelpText("after", `\nExample:\n  # ${effect}\n  ${PROGRAM} ${args}`);

export function warnUnlessRoot(): void {
  if (process.geteuid?.() !== 0) logLine("you are not root, so much of the node cannot be seen; try again with sudo");
}

export function warnOfPartialView({ network }: Session, problem: string | undefined): void {
  if (problem !== undefined) {
    logLine(`cannot see the whole node, so leases of ${network.name} may be unknown: ${problem}`);
  }
}

/** Runs `task` on each network. One that fails is reported, and the others go on. */
export async function mapNetworks<Result>(
  filter: NetworkFilter,
  task: (session: Session) => Promise<Result> | Result,
): Promise<Result[]> {
  const host = openHost(filter.root);
  const networks = findNetworks(filter, logLine);
  const results: Result[] = [];
  for (const network of networks) {
    try {
      results.push(await task(openSession(host, network, logLine)));
    } catch (error) {
      logLine(`network ${network.name}: ${messageOf(error)}`);
      markFailed();
    }
  }
  return results;
}
