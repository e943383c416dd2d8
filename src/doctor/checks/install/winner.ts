// Whether the config that wins is the right one, and names this plugin.
import path from "node:path";
import { formatSubnet } from "../../../core/subnets.ts";
import { PROGRAM } from "../../../core/versions.ts";
import { bestEffort } from "../../../host/files.ts";
import { readConflist, readSubnetEnv, subnetFileOf } from "../../../platform/conflists.ts";
import { installAdvice } from "../../advice.ts";
import { ipamTypesOf, namesOurs, signOfInstall, type Winner } from "../../facts/winners.ts";
import { fail, ok, shellWord, some, warn, type Finding } from "../../finding.ts";

/** The networks that containerd's and CRI-O's packages bring, for a machine that is in no cluster. */
const SAMPLES = ["containerd-net", "crio"];

const moveAway = (file: string): string => `\`mv ${shellWord(file)} ${shellWord(`${file}.off`)}\``;

async function switchAdvice(root: string, winner: Winner): Promise<string> {
  const { run, refusal } = await installAdvice(root, winner);
  return run ?? `${PROGRAM} install cannot switch it${refusal === undefined ? "" : `: ${refusal}`}.`;
}

/** A config that stands in front of the cluster's. */
function judgeOrder(
  root: string,
  { file, conflist, losers, isDisguised }: Winner,
  subject: string,
): Finding | undefined {
  const fix = `The runtime takes the first file by name. If ${path.basename(file)} is a leftover, move it away: ${moveAway(file)}. Then recreate the pods that it has served.`;
  const types = ipamTypesOf(conflist);
  const isLocal = ["bridge", "ptp"].includes(conflist.plugins[0]?.type ?? "");
  for (const loser of losers) {
    const { value: lost } = readConflist(root, loser);
    const flannel = lost?.plugins.find(({ type }) => type === "flannel");
    const isClusters =
      SAMPLES.includes(conflist.name) &&
      lost?.plugins.some(({ type }) => type !== "loopback") &&
      !SAMPLES.includes(lost.name);
    if (!isLocal || !(flannel ?? isClusters)) continue;
    // While flanneld runs, the other nodes send this node's traffic to its subnet.
    const subnets = (flannel && bestEffort(() => readSubnetEnv(root, subnetFileOf(flannel)).subnets)) ?? [];
    const isLive = subnets.some((subnet) => !JSON.stringify(conflist).includes(`"${formatSubnet(subnet)}"`));
    const effect = isLive
      ? "Pods are not on flannel's network, so other nodes cannot reach them"
      : "That may be the cluster's network";
    return (isLive ? fail : warn)(`${subject}; ${loser} is not used. ${effect}`, fix);
  }
  const shadowed = isDisguised || types.includes(PROGRAM) ? undefined : losers.find((other) => namesOurs(root, other));
  if (shadowed === undefined) return undefined;
  return (types.includes("host-local") ? fail : warn)(`${subject}; ${shadowed} names ${PROGRAM}, and is not used`, fix);
}

/** Multus's pod makes the copy anew from the next config as it starts. */
async function judgeMultusCopy(root: string, winner: Winner, original: string): Promise<Finding> {
  const subject = `${winner.file} is Multus's, and holds a copy of ${original} whose IPAM is host-local`;
  const renew = `Delete Multus's pod on this node, which then makes the copy anew. If that file is written by hand, give its delegate "ipam": { "type": "${PROGRAM}" }.`;
  if (namesOurs(root, original)) return fail(`${subject}, so switching the original has changed nothing`, renew);
  const { run, takesName } = await installAdvice(root, { ...winner, file: original }, { mayBeShadowed: true });
  return warn(
    `${subject}, which never takes back a leaked address`,
    (takesName && run) || `${run ?? `Switch ${original} to ${PROGRAM}.`} ${renew}`,
  );
}

export async function judgeIpam(root: string, winner: Winner): Promise<Finding> {
  const { first, file, conflist, multus, losers, isDisguised } = winner;
  const types = ipamTypesOf(conflist);
  const use = losers.length > 0 ? `wins over ${some(losers.map((loser) => path.basename(loser)))}` : "is in use";
  const subject = `${file} ${use}${file === first ? "" : ` behind ${first}`}, and its IPAM is ${some(types) || "not named"}`;
  const isHostLocal = types.includes("host-local") && !isDisguised;
  const original = multus && file === first ? losers[0] : undefined;
  if (isHostLocal && original !== undefined) return judgeMultusCopy(root, winner, original);
  const order = judgeOrder(root, winner, subject);
  if (order) return order;
  if (isDisguised) return ok(`${subject}, which here is ${PROGRAM} under that name`);
  if (types.includes(PROGRAM)) return ok(subject);
  if (!isHostLocal) return ok(`${subject}, so there is no host-local to replace`);
  const [sign, fix] = [signOfInstall(root, winner), await switchAdvice(root, winner)];
  return sign === undefined
    ? warn(`${subject}, which never takes back a leaked address`, fix)
    : fail(`${subject} again, though ${sign}: an upgrade or a restart has undone the install`, fix);
}
