// Whether the IPAM takes its part of a config, and the node's settings.
import { SETTINGS_FILE } from "../../../core/config-settings.ts";
import { messageOf } from "../../../core/errors.ts";
import { quote } from "../../../core/text.ts";
import { CNI_VERSIONS, PROGRAM } from "../../../core/versions.ts";
import { bestEffort } from "../../../host/files.ts";
import { readSubnetEnv, subnetFileOf } from "../../../platform/conflists.ts";
import { allocatingPlugin, type Conflist } from "../../../platform/formats/conflist.ts";
import { howToReclaim } from "../../advice.ts";
import { attempt } from "../../facts/gathered.ts";
import { configAsRead } from "../../facts/pod-networks.ts";
import { ipamTypesOf, type Winner } from "../../facts/winners.ts";
import { fail, warn, type Finding } from "../../finding.ts";

export const notReclaiming = (lead: string, mode: string, fix: string): Finding =>
  warn(`${lead}: "reclaim" is "${mode}", so addresses leak as they do under host-local`, fix);

/** `lead` starts each message. */
export function judgeKeys(root: string, winner: Winner, conflist: Conflist, lead: string): Finding[] {
  const plugin = allocatingPlugin(conflist);
  if (!plugin) return [];
  const isOurs = winner.hasName || ipamTypesOf(conflist).includes(PROGRAM);
  // The next config may be from any pod's ConfigMap, so only the live one names a file that is opened.
  const livePlugin = allocatingPlugin(winner.conflist);
  const subnets = bestEffort(() => livePlugin && readSubnetEnv(root, subnetFileOf(livePlugin)).subnets) ?? [];
  const { values, errors } = attempt(() => [configAsRead(root, conflist, plugin, subnets, isOurs)]);
  const findings = errors
    .map(messageOf)
    .map((cause) =>
      fail(`${lead}: ${cause}`, `Correct ${cause.startsWith(SETTINGS_FILE) ? SETTINGS_FILE : "its ipam section"}.`),
    );
  if (!isOurs) return findings;
  for (const { warnings, reclaim } of values) {
    findings.push(...warnings.map((warning) => warn(`${lead}: ${warning}`, "Correct the key, or remove it.")));
    if (reclaim !== "on") findings.push(notReclaiming(lead, reclaim, howToReclaim(plugin, winner.file)));
  }
  const version = conflist.cniVersion || "0.1.0";
  if (CNI_VERSIONS.some((known) => known === version)) return findings;
  const message = `${lead} asks for CNI ${quote(version)}, but ${PROGRAM} speaks ${CNI_VERSIONS.join(", ")}`;
  return [...findings, fail(message, "Set its cniVersion to one of those.")];
}
