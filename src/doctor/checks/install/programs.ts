// Whether the programs that a pod needs are there, and can start.
import fs from "node:fs";
import { quote } from "../../../core/text.ts";
import { CNI_VERSIONS, PROGRAM } from "../../../core/versions.ts";
import { underRoot } from "../../../host/files.ts";
import { REQUIRED_TOOLS, SYSTEM_FOLDERS } from "../../../host/find-tool.ts";
import { findProgram } from "../../../platform/plugin-folders.ts";
import { installAdvice } from "../../advice.ts";
import type { Facts } from "../../facts/facts.ts";
import type { Winner } from "../../facts/winners.ts";
import { fail, ok, skipped, some, warn, type Finding } from "../../finding.ts";
import type { CalledProgram } from "../../facts/programs.ts";

const PACKAGES = { flock: "util-linux", nsenter: "util-linux", ip: "iproute2", umount: "mount" } as const;
const REINSTALL = "reinstall the package or the distribution that brought it.";

/** `when` ends the message of a failure. */
export async function judgeChain(root: string, winner: Winner, chain: readonly string[], when = ""): Promise<Finding> {
  const folders = winner.pluginPath.join(":");
  const missing = chain.filter((name) => !findProgram(root, winner.pluginPath, name));
  if (missing.length === 0) return ok(`${folders} has every plugin of the chain: ${chain.join(", ")}`);
  const theirs = missing.filter((name) => name !== PROGRAM);
  const fixes = [
    theirs.length > 0 ? `Put ${some(theirs)} back in that folder, executable: ${REINSTALL}` : [],
    missing.includes(PROGRAM)
      ? ((await installAdvice(root, winner)).run ?? `Copy this program there, as ${PROGRAM}.`)
      : [],
  ];
  return fail(`${folders} has no executable ${some(missing)}, so no pod can start${when}`, fixes.flat().join(" "));
}

async function judgeOurs(
  root: string,
  winner: Winner,
  { file, cniVersions, release }: CalledProgram,
): Promise<Finding> {
  const { problem } = cniVersions;
  if (problem === undefined) return ok(`${file} answers VERSION${release ? `, and is ${PROGRAM} ${release}` : ""}`);
  const replace = (await installAdvice(root, winner)).run ?? [];
  const needs =
    "It needs a folder that is not mounted noexec, and glibc 2.28 and libstdc++ or else the portable archive.";
  return fail(
    `${file} does not answer VERSION in the runtime's environment: ${problem}`,
    [replace, needs].flat().join(" "),
  );
}

function judgeTheirs(root: string, winner: Winner, program: CalledProgram, all: readonly CalledProgram[]): Finding[] {
  const { file, cniVersions } = program;
  if (fs.statSync(underRoot(root, file)).size === 0) {
    return [fail(`${file} is empty, so no pod can start`, `Put it back: ${REINSTALL}`)];
  }
  // containerd never asks, so a plugin that lacks only this verb works.
  if (!cniVersions.value) {
    const fix = `If \`${PROGRAM} doctor --try\` fails too, ${REINSTALL}`;
    return [warn(`${file} does not answer VERSION: ${cniVersions.problem}`, fix)];
  }
  const wanted = winner.conflist.cniVersion || "0.1.0";
  if (cniVersions.value.includes(wanted)) return [];
  const common = CNI_VERSIONS.findLast((version) =>
    all.every((other) => other.cniVersions.value?.includes(version) ?? true),
  );
  return [
    warn(
      `${winner.file} asks for CNI ${quote(wanted)}, but ${file} speaks ${cniVersions.value.join(", ")}, so expect "incompatible CNI versions" for every pod`,
      `${common ? `Set "cniVersion" to "${common}" and remove any "cniVersions", or upgrade` : "Upgrade"} that plugin.`,
    ),
  ];
}

export async function judgePrograms({ root, programsOf }: Facts, winner: Winner): Promise<Finding[]> {
  if (root !== "/" && process.geteuid?.() !== 0) {
    return [skipped(`the plugins cannot be run inside ${root}`, "Run doctor as root.")];
  }
  const programs = await programsOf(winner);
  const findings: Finding[] = [];
  for (const program of programs) {
    if (program.isOurs) findings.push(await judgeOurs(root, winner, program));
    else findings.push(...judgeTheirs(root, winner, program, programs));
  }
  return findings;
}

export function judgeTools(root: string): Finding {
  const missing = REQUIRED_TOOLS.filter((tool) => !findProgram(root, SYSTEM_FOLDERS, tool));
  if (missing.length === 0) return ok(`the node has ${REQUIRED_TOOLS.join(", ")}`);
  const packages = [...new Set(missing.map((tool) => PACKAGES[tool]))].join(" ");
  return fail(
    `the node has no ${missing.join(", ")} in ${SYSTEM_FOLDERS.join(":")}, so leases cannot be judged or fenced`,
    `Install what is missing. On Debian and Ubuntu: \`apt-get install ${packages}\`.`,
  );
}
