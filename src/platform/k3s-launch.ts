// How k3s is started. It wipes its arguments from /proc as it starts, so its systemd unit is the better witness.
import path from "node:path";
import { expandCommand, parseAssignments, splitWords } from "./formats/systemd-unit.ts";
import { readNodeFile } from "./conflists.ts";
import { bestEffort, listFolder, underRoot, unlessAbsent } from "../host/files.ts";
import { trustedProcesses } from "../host/proc/processes.ts";

export interface K3sLaunch {
  /** The file with its `ExecStart`, or "process PID". */
  readonly source: string;
  /** The name to give `systemctl`. */
  readonly service: string | undefined;
  readonly role: "server" | "agent";
  /** What follows the role. */
  readonly args: readonly string[];
  readonly variable: (name: string) => string | undefined;
}

/** The first that has a unit hides the others'. */
const UNIT_FOLDERS = [
  "/etc/systemd/system",
  "/run/systemd/system",
  "/usr/local/lib/systemd/system",
  "/usr/lib/systemd/system",
  "/lib/systemd/system",
];

function roleAndArguments(words: readonly string[]): Pick<K3sLaunch, "role" | "args"> | undefined {
  const at = words.findIndex((word) => word === "server" || word === "agent");
  if (at < 0 || !words.slice(0, at).some((word) => /^k3s(-\w+)?$/.test(path.basename(word)))) return undefined;
  return { role: words[at] === "agent" ? "agent" : "server", args: words.slice(at + 1) };
}

const namesIn = (root: string, folder: string): string[] => bestEffort(() => listFolder(underRoot(root, folder))) ?? [];

function unitFiles(root: string, unit: string): string[] {
  const main = UNIT_FOLDERS.find((folder) => namesIn(root, folder).includes(unit)) ?? "";
  const dropIns = new Map<string, string>();
  for (const folder of UNIT_FOLDERS.toReversed().map((parent) => `${parent}/${unit}.d`)) {
    for (const name of namesIn(root, folder)) if (name.endsWith(".conf")) dropIns.set(name, `${folder}/${name}`);
  }
  return [`${main}/${unit}`, ...[...dropIns.keys()].sort().flatMap((name) => dropIns.get(name) ?? [])];
}

function launchByUnit(root: string, unit: string): K3sLaunch | undefined {
  const service = path.basename(unit, ".service");
  const lines = unitFiles(root, unit).flatMap((file) =>
    parseAssignments(unlessAbsent(() => readNodeFile(root, file)) ?? "").map(([key, value]) => ({ file, key, value })),
  );
  const valuesOf = (wanted: string): string[] => lines.filter(({ key }) => key === wanted).map(({ value }) => value);
  const environment = new Map<string, string>();
  for (const word of valuesOf("Environment").flatMap(splitWords)) {
    for (const [name, value] of parseAssignments(word)) environment.set(name, value);
  }
  for (const file of valuesOf("EnvironmentFile").map((value) => value.replace(/^-/, "").replaceAll("%N", service))) {
    for (const [name, value] of parseAssignments(bestEffort(() => readNodeFile(root, file)) ?? "")) {
      environment.set(name, value.replace(/^(["'])(.*)\1$/, "$2"));
    }
  }
  const start = lines.findLast(({ key }) => key === "ExecStart");
  const command = start && roleAndArguments(expandCommand(start.value, environment));
  return command && { ...command, source: start.file, service, variable: (name) => environment.get(name) };
}

/** A package installs the server's unit and the agent's, and only one is enabled. */
function launchByService(root: string): K3sLaunch | undefined {
  const units = [...namesIn(root, "/etc/systemd/system/multi-user.target.wants")];
  units.push(...UNIT_FOLDERS.flatMap((folder) => namesIn(root, folder).sort().reverse()));
  const candidates = new Set(units.filter((name) => /^k3s.*\.service$/.test(name)));
  return [...candidates].map((unit) => launchByUnit(root, unit)).find(Boolean);
}

function launchByProcess(): K3sLaunch | undefined {
  const named = trustedProcesses((program) => program.includes("k3s"));
  const found = named.flatMap(({ pid, trust, words: given, variable }): K3sLaunch[] => {
    const [title = "", ...rest] = given.filter(Boolean);
    // A wiped command line is the one word "/usr/local/bin/k3s server".
    const words = [...title.split(" "), ...rest];
    const command = path.basename(words[0] ?? "").startsWith("k3s") ? roleAndArguments(words) : undefined;
    return command && trust === "node" ? [{ ...command, source: `process ${pid}`, service: undefined, variable }] : [];
  });
  return found.find(({ args }) => args.length > 0) ?? found[0];
}

export function findK3sLaunch(root: string): K3sLaunch | undefined {
  return launchByService(root) ?? launchByProcess();
}
