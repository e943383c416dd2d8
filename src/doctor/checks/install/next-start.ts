// The file from which the platform will write the config at its next start.
import path from "node:path";
import { PROGRAM } from "../../../core/versions.ts";
import { allocatingPlugin } from "../../../platform/formats/conflist.ts";
import { targetOf } from "../../../platform/node-files.ts";
import { installAdvice } from "../../advice.ts";
import { chainOf, ipamTypesOf, loadAsRuntime, namesOurs, type Winner } from "../../facts/winners.ts";
import { fail, ok, warn, type Finding } from "../../finding.ts";
import { judgeKeys } from "./keys.ts";
import { judgeChain } from "./programs.ts";

export async function judgeNextStart(root: string, winner: Winner): Promise<Finding[]> {
  const { setup, first, file, conflist, multus, losers, hasName } = winner;
  if (!setup.rewrite || allocatingPlugin(conflist)?.type !== "flannel") return [];
  const { by, name, file: source } = setup.rewrite;
  const isReplaced = path.basename(multus && file === first ? (losers[0] ?? file) : file) >= name;
  const findings: Finding[] = [];
  const isOwnSource = source !== undefined && targetOf(root, source) !== targetOf(root, file);
  if (isOwnSource && (isReplaced || by === "k3s")) {
    const lead = `the next start of ${by} uses ${source}`;
    const { value: next, problem, fix } = loadAsRuntime(root, source, name);
    if (!next) return [fail(`${lead}, which cannot be used: ${problem}`, fix)];
    const added = chainOf(next).filter((program) => !chainOf(conflist).includes(program));
    const chain = await judgeChain(root, winner, added, ` after the next start of ${by}, from ${source}`);
    if (isReplaced) findings.push(...judgeKeys(root, winner, next, lead), ...(chain.status === "ok" ? [] : [chain]));
  }
  if (!isReplaced || hasName || !ipamTypesOf(conflist).includes(PROGRAM)) return findings;

  // Many releases of k3s ignore the source that they are given.
  const isKept = source !== undefined && by !== "k3s" && namesOurs(root, source);
  const subject = `${by} writes ${name} anew at each start${source === undefined ? "" : ` from ${source}`}`;
  if (isKept) return [...findings, ok(`${subject}, which names ${PROGRAM} too`)];
  const { run = `Run \`${PROGRAM} install\`.` } = await installAdvice(root, winner, { mayBeShadowed: true });
  return [...findings, warn(`${subject}, which ${by === "k3s" ? "can" : "will"} bring host-local back`, run)];
}
