// What `install` and `uninstall` share: their flags, and how they tell what they did.
import path from "node:path";
import { Argument, InvalidArgumentError, type Command } from "commander";
import { errnoOf, ErrorCode, Failure, messageOf } from "../../core/errors.ts";
import type { PlatformName } from "../../host/known-paths.ts";
import type { Change } from "../../install/changes.ts";
import type { Outcome } from "../../install/install.ts";
import { PLATFORM_NAMES, type Request } from "../../install/sites/find-site.ts";
import { jsonOption, rootOption } from "./options.ts";
import { paint, print, type Colour } from "./terminal.ts";

export interface SiteOptions extends Request {
  readonly json?: boolean;
  readonly set?: Request["settings"];
}

function parsePath(text: string): string {
  if (text === "") throw new InvalidArgumentError("It is empty.");
  return path.resolve(text);
}

export function defineSiteCommand(command: Command, run: (options: SiteOptions) => Promise<void>): Command {
  return command
    .addArgument(new Argument("[platform]", "found by itself when left out").choices(PLATFORM_NAMES))
    .option("--as-host-local", "on any node: act on the name host-local, and so on every network that uses it")
    .option("--conflist <file>", "on any node: act on the one network that this file describes", parsePath)
    .option("--cni-bin-dir <dir>", "the runtime's CNI folder, as a path on the node (default: found)", parsePath)
    .option("--dry-run", "show the changes as a diff, and make none")
    .addOption(rootOption())
    .addOption(jsonOption())
    .action(async (platform: PlatformName | undefined, options: SiteOptions) => {
      if ([platform, options.conflist, options.asHostLocal].filter(Boolean).length > 1) {
        command.error("error: give only one of a platform, --as-host-local and --conflist");
      }
      // A rootless runtime has to reach the folders that this run makes, whatever root's umask is.
      process.umask(0o022);
      try {
        await run({ ...options, platform, settings: options.set });
      } catch (error) {
        if (errnoOf(error) !== "EACCES") throw error;
        throw new Failure(ErrorCode.io, `${messageOf(error)}; run it as root`);
      }
    });
}

export function outcomeJson({ platform, changes, steps }: Outcome, { dryRun = false }: Request): object {
  const views = changes.map(({ action, path: file, diff }) => ({ action, path: file, diff: diff ?? null }));
  return { platform, dryRun, changes: views, steps };
}

const DONE: Record<Change["action"], string> = { create: "created", update: "updated", remove: "removed" };
const DIFF_COLOURS: Partial<Record<string, Colour>> = { "+": "green", "-": "red", "@": "cyan" };

export function printChanges({ platform, changes }: Outcome, { dryRun }: Request, ifNone: string): void {
  if (platform !== "conflist" && platform !== "host-local") print(`Platform: ${paint(platform, "bold")}`);
  if (changes.length === 0) print(ifNone);
  for (const { action, path: file, diff, target } of changes) {
    print(paint(`${dryRun ? `would ${action}` : DONE[action]} ${file}${target === undefined ? "" : ` -> ${target}`}`));
    if (!dryRun || diff === undefined) continue;
    for (const line of diff.replace(/\r?\n$/, "").split(/\r?\n/)) {
      print(
        line
          .split("\t")
          .map((part) => paint(part, DIFF_COLOURS[line.charAt(0)]))
          .join("\t"),
      );
    }
  }
}

export function printSteps({ steps }: Outcome): void {
  if (steps.length > 0) print(`\n${paint("Left to do:", "yellow")}`);
  for (const step of steps) print(paint(`- ${step}`));
}
