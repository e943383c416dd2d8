import path from "node:path";
import { InvalidArgumentError, type Command } from "commander";
import { SETTING_NAMES } from "../core/config-settings.ts";
import { messageOf } from "../core/errors.ts";
import { plural } from "../core/text.ts";
import { PROGRAM } from "../core/versions.ts";
import { logLine } from "../host/output.ts";
import { COMMAND_LINK } from "../install/command-link.ts";
import { install, type Installed } from "../install/install.ts";
import type { LeaseCount } from "../install/leaks.ts";
import { parseSetting, type Settings } from "../install/settings.ts";
import { addExample, markFailed, warnUnlessRoot } from "./shared/options.ts";
import { defineSiteCommand, outcomeJson, printChanges, printSteps, type SiteOptions } from "./shared/site-command.ts";
import { paint, print, printJson } from "./shared/terminal.ts";

function addSetting(text: string, earlier: Settings | undefined): Settings {
  try {
    return { ...earlier, ...parseSetting(text) };
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}

function describeLeases({ network, total, leaked, suspected }: LeaseCount, isReclaiming: boolean): string {
  const more = suspected > 0 ? `, ${suspected} suspected` : "";
  const prospect = leaked > 0 && isReclaiming ? " New pods take leaked addresses back as they need them." : "";
  return `Network ${network}: ${plural(total, "lease")}, ${leaked} leaked${more}.${prospect}`;
}

function describeVersion(
  { executable, version, previousVersion, shadowedBy }: Installed,
  { dryRun }: SiteOptions,
): string {
  if (shadowedBy !== undefined) {
    return `Not in effect: the runtime loads ${shadowedBy}. ${executable} is version ${version}.`;
  }
  const before = previousVersion === undefined || previousVersion === version ? "" : `, in place of ${previousVersion}`;
  return `The runtime ${dryRun ? "would call" : "calls"} ${executable}, version ${version}${before}.`;
}

/** With --root, this process's PATH says nothing of the node's. */
function describeCommand({ command }: Installed, { root }: SiteOptions): string[] {
  const folder = path.dirname(command);
  const isOnPath = root !== "/" || (process.env.PATH ?? "").split(":").some((each) => path.resolve(each) === folder);
  return isOnPath ? [] : [`${folder} is not on this shell's PATH, so for ${PROGRAM} type ${command}`];
}

function printOutcome(outcome: Installed, options: SiteOptions): void {
  const { networks, leases, executable, version, previousVersion = null, command, shadowedBy = null } = outcome;
  if (options.json) {
    const details = { networks, leases: leases ?? null, executable, version, previousVersion, command, shadowedBy };
    printJson({ ...outcomeJson(outcome, options), ...details });
    return;
  }
  const isInUse = shadowedBy === null;
  printChanges(outcome, options, isInUse ? "Already installed: nothing to change." : "No file to change.");
  print(paint(describeVersion(outcome, options)));
  if (networks.length > 0 && isInUse) print(paint(`Networks that use it: ${networks.join(", ")}.`));
  if (command === COMMAND_LINK) for (const line of describeCommand(outcome, options)) print(paint(line));
  if (leases) print(paint(describeLeases(leases, isInUse && outcome.network?.reclaim === "on")));
  printSteps(outcome);
}

export function addInstallCommand(program: Command): void {
  const command = program
    .command("install")
    .description("switch this node from host-local to this plugin, or upgrade it. Pods keep running")
    .option("--set <key=value>", `set one of ${SETTING_NAMES.join(", ")}; null removes it; can be repeated`, addSetting)
    .option("--replace-settings", "also remove the keys that the last run with this flag set, if they are left out");
  defineSiteCommand(command, async (options) => {
    if (options.dryRun) warnUnlessRoot();
    const outcome = await install(options);
    printOutcome(outcome, options);
    if (outcome.shadowedBy === undefined || options.dryRun) return;
    logLine(`the change is not in effect, because the runtime loads ${outcome.shadowedBy}`);
    markFailed();
  });
  addExample(command, "install --dry-run", "see what would change, and how many addresses have leaked");
}
