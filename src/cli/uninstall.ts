import type { Command } from "commander";
import { uninstall } from "../install/uninstall.ts";
import { addExamples } from "./shared/options.ts";
import { defineSiteCommand, outcomeJson, printChanges, printSteps } from "./shared/site-command.ts";
import { printJson } from "./shared/terminal.ts";

export function addUninstallCommand(program: Command): void {
  const command = program
    .command("uninstall")
    .description("go back to host-local, and remove the executable once no pod needs it; restarts nothing");
  defineSiteCommand(command, async (options) => {
    const outcome = await uninstall(options);
    if (options.json) {
      printJson({ ...outcomeJson(outcome, options), neededBy: outcome.neededBy, pods: outcome.pods });
      return;
    }
    printChanges(outcome, options, "No file to change.");
    printSteps(outcome);
  });
  addExamples(command, [
    ["uninstall --dry-run", "see what would change"],
    ["uninstall", "on microk8s, k3s or kube-flannel"],
    ["uninstall --as-host-local", "give that name back, on any node"],
    ["uninstall --conflist /etc/cni/net.d/10-bridge.conflist", "a network that was installed by its file"],
  ]);
}
