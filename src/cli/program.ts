// The operator's command. The plugin never loads this file, nor anything that only it imports.
import path from "node:path";
import { Command, CommanderError } from "commander";
import { messageOf } from "../core/errors.ts";
import { CNI_VERSIONS, COMMIT, PROGRAM, VERSION } from "../core/versions.ts";
import { logLine, writeStderr, writeStdout } from "../host/output.ts";
import { ownPortableBuild } from "../host/portable.ts";
import { addDoctorCommand } from "./doctor.ts";
import { addHistoryCommand } from "./history.ts";
import { addInstallCommand } from "./install.ts";
import { addListCommand } from "./list.ts";
import { addMendCommand } from "./mend.ts";
import { addMetricsCommand } from "./metrics.ts";
import { addExample, ExitCode, warnOfUnusedNodeMount } from "./shared/options.ts";
import { addReleaseCommand } from "./release.ts";
import { addReportCommand } from "./report.ts";
import { addSweepCommand } from "./sweep.ts";
import { addUninstallCommand } from "./uninstall.ts";

/** The release of host-local whose behaviour the tests compare with ours. */
const MATCHED_HOST_LOCAL = "v1.9.1";

function buildProgram(): Command {
  const program = new Command(PROGRAM)
    .description("A CNI IPAM plugin like host-local, which takes back the addresses of sandboxes that no longer exist.")
    .version(`${PROGRAM} ${VERSION} (commit ${COMMIT})`)
    .configureOutput({ writeOut: writeStdout, writeErr: writeStderr })
    .showHelpAfterError(`See ${PROGRAM} --help.`)
    .hook("preAction", (_, command) => warnOfUnusedNodeMount(command))
    .exitOverride();
  addListCommand(program);
  addSweepCommand(program);
  addReleaseCommand(program);
  addHistoryCommand(program);
  addMetricsCommand(program);
  addDoctorCommand(program);
  addReportCommand(program);
  addInstallCommand(program);
  addMendCommand(program);
  addUninstallCommand(program);
  return addExample(program, "doctor --try", "find out why no pod starts on this node");
}

/** Leaves the outcome in `process.exitCode`. */
export async function runCommand(args: readonly string[]): Promise<void> {
  const program = buildProgram();
  if (args.length === 0) {
    // Nomad runs host-local, takes the first version that it prints, and wants 0.4.0 or more.
    // The portable form's launcher does not pass on the name by which it was run.
    if (path.basename(process.argv0) === "host-local" || ownPortableBuild() !== undefined) {
      writeStderr(`CNI host-local plugin ${MATCHED_HOST_LOCAL} is replaced here by:\n`);
    }
    // What every CNI plugin does when it is run by hand.
    writeStderr(`CNI ${PROGRAM} plugin ${VERSION}\nCNI protocol versions supported: ${CNI_VERSIONS.join(", ")}\n\n`);
    writeStderr(program.helpInformation());
    return;
  }
  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    const isUsage = error instanceof CommanderError;
    if (!isUsage) logLine(messageOf(error));
    process.exitCode = isUsage ? error.exitCode && ExitCode.usage : ExitCode.failure;
  }
}
