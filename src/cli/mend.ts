import type { Command } from "commander";
import { openFacts } from "../doctor/facts/facts.ts";
import { logLine } from "../host/output.ts";
import { install } from "../install/install.ts";
import { installProblems } from "./metrics/readiness.ts";
import { addExample } from "./shared/options.ts";
import { everyOption, repeat, type RepeatOptions } from "./shared/repeat.ts";
import { defineSiteCommand, outcomeJson, printChanges, printSteps, type SiteOptions } from "./shared/site-command.ts";
import { printJson } from "./shared/terminal.ts";

/** It looks first, because `install` reads the whole executable and scans every process. */
async function mend(options: SiteOptions): Promise<void> {
  const problems = await installProblems(await openFacts({ root: options.root }, () => undefined));
  if (problems.length === 0) return;
  logLine(`installing again, because ${problems.join("; ")}`);
  const outcome = await install(options);
  if (options.json) {
    printJson(outcomeJson(outcome, options));
    return;
  }
  printChanges(outcome, options, "No file to change.");
  printSteps(outcome);
}

export function addMendCommand(program: Command): void {
  const command = program
    .command("mend")
    .description("install the plugin again, but only if the platform has undone the install")
    .addOption(everyOption("look again at this interval until stopped"));
  defineSiteCommand(command, (options: SiteOptions & RepeatOptions) => repeat(options, () => mend(options)));
  addExample(command, "mend --every 30", "keep the plugin in use through the platform's upgrades");
}
