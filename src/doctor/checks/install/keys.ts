// Whether the IPAM takes its part of a config.
import { messageOf } from "../../../core/errors.ts";
import { quote } from "../../../core/text.ts";
import { CNI_VERSIONS, PROGRAM } from "../../../core/versions.ts";
import { bestEffort } from "../../../host/files.ts";
import { readSubnetEnv, subnetFileOf } from "../../../platform/conflists.ts";
import { allocatingPlugin, type Conflist } from "../../../platform/formats/conflist.ts";
import { attempt } from "../../facts/gathered.ts";
import { configAsRead } from "../../facts/pod-networks.ts";
import { ipamTypesOf, type Winner } from "../../facts/winners.ts";
import { fail, warn, type Finding } from "../../finding.ts";

/** `lead` starts each message. */
export function judgeKeys(
  root: string,
  { isDisguised, conflist: live }: Winner,
  conflist: Conflist,
  lead: string,
): Finding[] {
  const plugin = allocatingPlugin(conflist);
  if (!plugin) return [];
  const isOurs = isDisguised || ipamTypesOf(conflist).includes(PROGRAM);
  // The next config may be from any pod's ConfigMap, so only the live one names a file that is opened.
  const livePlugin = allocatingPlugin(live);
  const subnets = bestEffort(() => livePlugin && readSubnetEnv(root, subnetFileOf(livePlugin)).subnets) ?? [];
  const { values, errors } = attempt(() => configAsRead(conflist, plugin, subnets, isOurs).warnings);
  const version = conflist.cniVersion || "0.1.0";
  const isSpoken = !isOurs || CNI_VERSIONS.some((known) => known === version);
  return [
    ...errors.map((error) => fail(`${lead}: ${messageOf(error)}`, "Correct its ipam section.")),
    ...(isOurs ? values : []).map((warning) => warn(`${lead}: ${warning}`, "Correct the key, or remove it.")),
    ...(isSpoken
      ? []
      : [
          fail(
            `${lead} asks for CNI ${quote(version)}, but ${PROGRAM} speaks ${CNI_VERSIONS.join(", ")}`,
            "Set its cniVersion to one of those.",
          ),
        ]),
  ];
}
