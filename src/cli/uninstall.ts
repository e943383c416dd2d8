import type { Command } from "commander";
import { uninstall } from "../install/uninstall.ts";
import { addExample } from "./shared/options.ts";
import { defineSiteCommand, outcomeJson, printChanges, printSteps } from "./shared/site-command.ts";
import { printJson } from "./shared/terminal.ts";

export function addUninstallCommand(program: Command): void {
  const command = program.command("uninstall").description("switch this node back to host-local. Pods keep running");
  defineSiteCommand(command, async (options) => {
    const outcome = await uninstall(options);
    if (options.json) {
      printJson({ ...outcomeJson(outcome, options), neededBy: outcome.neededBy, pods: outcome.pods });
      return;
    }
    printChanges(outcome, options, "No file to change.");
    printSteps(outcome);
  });
  addExample(command, "uninstall --dry-run", "see what would change");
}
