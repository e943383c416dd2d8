// The file from which the platform will write the config at its next start.
import path from "node:path";
import { PROGRAM } from "../../../core/versions.ts";
import type { Conflist } from "../../../platform/formats/conflist.ts";
import { targetOf } from "../../../platform/node-files.ts";
import { installAdvice } from "../../advice.ts";
import { chainOf, ipamTypesOf, loadAsRuntime, namesOurs, type Winner } from "../../facts/winners.ts";
import { fail, ok, shellWord, warn, type Finding } from "../../finding.ts";
import { judgeKeys } from "./keys.ts";
import { judgeChain } from "./programs.ts";

const hasFlannel = (conflist: Conflist | undefined): boolean =>
  conflist?.plugins.some(({ type }) => type === "flannel") ?? false;

async function howToMakeItLast(root: string, winner: Winner, live: string): Promise<string> {
  const { runtime, rewrite, configFolder } = winner.setup;
  if (runtime === "flannel") {
    return `Add "ipam": { "type": "${PROGRAM}" } to the flannel entry of cni-conf.json, with \`kubectl -n kube-flannel edit configmap kube-flannel-cfg\`.`;
  }
  const first = `${configFolder}/05-${PROGRAM}.conflist`;
  const { run, changed } = await installAdvice(root, winner, { mayBeShadowed: true });
  const isEnough = rewrite?.by !== "k3s" || (changed?.includes(first) ?? true);
  return (isEnough && run) || `Give it a copy that sorts first: \`cp ${shellWord(live)} ${shellWord(first)}\`.`;
}

export async function judgeNextStart(root: string, winner: Winner): Promise<Finding[]> {
  const { setup, first, file, conflist, multus, losers, isDisguised } = winner;
  const { rewrite } = setup;
  if (!rewrite || !hasFlannel(conflist)) return [];
  const { by, name, file: source } = rewrite;
  const inEffect = multus && file === first ? (losers[0] ?? file) : file;
  const isReplaced = path.basename(inEffect) >= name;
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
  if (!isReplaced || isDisguised || !ipamTypesOf(conflist).includes(PROGRAM)) return findings;

  const subject = `${by} writes ${name} anew at each start`;
  const isKept = source !== undefined && namesOurs(root, source);
  if (isKept && by !== "k3s") return [...findings, ok(`${subject} from ${source}, which names ${PROGRAM} too`)];
  const how = isKept
    ? ", and many of its releases ignore flannel-cni-conf and bring host-local back"
    : source === undefined
      ? ", with host-local"
      : ` from ${source}, which will bring host-local back`;
  return [...findings, warn(subject + how, await howToMakeItLast(root, winner, inEffect))];
}
