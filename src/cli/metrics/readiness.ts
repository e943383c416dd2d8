// Whether a new pod would get its address from this plugin. Each function resolves to the reasons why it would not.
import { messageOf } from "../../core/errors.ts";
import { PROGRAM } from "../../core/versions.ts";
import { judgeKeys } from "../../doctor/checks/install/keys.ts";
import type { Facts } from "../../doctor/facts/facts.ts";
import type { Winner } from "../../doctor/facts/winners.ts";
import { isStoreWritable } from "../../operator/store-health.ts";
import { allocatingPlugin } from "../../platform/formats/conflist.ts";
import { findProgram } from "../../platform/plugin-folders.ts";
import { askPluginVersions } from "../../platform/plugin-version.ts";
import { isPluginInUse } from "./in-use.ts";

async function executableProblems(root: string, { pluginPath, isDisguised }: Winner): Promise<string[]> {
  const file = findProgram(root, pluginPath, isDisguised ? "host-local" : PROGRAM);
  if (file === undefined) return [`${pluginPath.join(":")} has no executable ${PROGRAM}`];
  const { problem } = await askPluginVersions(root, file);
  return problem === undefined ? [] : [`${file} does not run: ${problem}`];
}

/** The problems that `install` can mend. */
export async function installProblems(facts: Facts): Promise<string[]> {
  if (!isPluginInUse(facts)) return [`the runtime does not call ${PROGRAM}`];
  const ofEach = facts
    .winners()
    .values.filter(({ conflist }) => allocatingPlugin(conflist))
    .map((winner) => executableProblems(facts.root, winner));
  return (await Promise.all(ofEach)).flat();
}

/** A full range and another plugin's fault are left out. A rollout did not cause them, so they must not stop one. */
export async function readinessProblems(facts: Facts): Promise<string[]> {
  const { root, sessions, winners } = facts;
  const badKeys = winners()
    .values.flatMap((winner) => judgeKeys(root, winner, winner.conflist, winner.file))
    .filter(({ status }) => status === "fail");
  const unwritable = sessions.values.filter(({ network }) => !isStoreWritable(root, network));
  return [
    ...(await installProblems(facts)),
    ...badKeys.map(({ message }) => message),
    ...unwritable.map(({ network }) => `the leases of ${network.name} in ${network.dataDir} cannot be written`),
    ...sessions.errors.map(messageOf),
  ];
}
