// The one command that gives a script the test node that this machine would not boot.
import { shellWord } from "../../src/doctor/finding.ts";
import { IS_ROOT, missingPrograms } from "./needs.js";
import { findProgram } from "./parts.js";

const INSTALLERS = [
  { program: "apt-get", verb: "install" },
  { program: "dnf", verb: "install", renames: { iproute2: "iproute" } },
  { program: "zypper", verb: "install" },
  { program: "pacman", verb: "-S" },
];

function installCommand(packages) {
  const installer = INSTALLERS.find(({ program }) => findProgram(program));
  if (!installer) return undefined;
  const names = new Set(packages.map((name) => installer.renames?.[name] ?? name));
  return [...(IS_ROOT ? [] : ["sudo"]), installer.program, installer.verb, ...names].join(" ");
}

/** Returns nothing if no command would help. */
export function remedy(script) {
  const packages = missingPrograms().map(({ from }) => from);
  if (packages.length > 0) return installCommand(packages);
  // Not `sudo npm`: root may have no npm on its path, and would leave files in the checkout that the user cannot replace.
  return IS_ROOT ? undefined : ["sudo", process.execPath, script].map(shellWord).join(" ");
}
