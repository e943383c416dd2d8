// A runtime loads only the first config of its folder, so a switch of any other changes nothing.
import path from "node:path";
import { PROGRAM } from "../../core/versions.ts";
import { bestEffort } from "../../host/files.ts";
import { configFilesIn, configFolders, readConflist, readNodeFile } from "../../platform/conflists.ts";
import { allocatingPlugin } from "../../platform/formats/conflist.ts";
import { copyInMultus, fileBehindMultus, isMultus } from "../../platform/multus.ts";
import { targetOf } from "../../platform/node-files.ts";
import { hasSettings } from "../ipam-switch.ts";
import type { Settings } from "../settings.ts";
import type { Site } from "./site.ts";

export interface Shadow {
  /** The config that the runtime loads in place of ours. */
  readonly file: string;
  readonly step: string;
}

/** `switched` are the files of this run, and `settings` what they get. */
export function findShadow(
  root: string,
  { live, takesName, takesFirstConfig }: Site,
  switched: readonly string[],
  settings: Settings,
): Shadow | undefined {
  if (live === undefined) return undefined;
  const folder = path.dirname(live);
  if (!takesFirstConfig && !configFolders().includes(folder)) return undefined;
  const [file, ...others] = configFilesIn(root, folder);
  if (file === undefined || file >= live) return undefined;
  if (switched.some((other) => targetOf(root, other) === targetOf(root, file))) return undefined;
  const first = readConflist(root, file).value;
  if (takesName && first && (isMultus(first) || allocatingPlugin(first))) return undefined;
  const fact = `${takesFirstConfig ? "The runtime" : "Unlike podman, a Kubernetes runtime"} loads ${file}, which sorts before ${path.basename(live)}`;
  if (first && isMultus(first)) {
    const handsOn = (): boolean => {
      const copy = copyInMultus(file, first);
      return copy ? hasSettings(file, JSON.stringify(copy), settings) : fileBehindMultus(root, first, others) === live;
    };
    if (bestEffort(handsOn)) return undefined;
    const fix =
      "Restart Multus's pod, so that it copies the change. If you wrote that file, make the change there too.";
    return { file, step: `${fact}, and has Multus use a config that lacks this change. ${fix}` };
  }
  if (bestEffort(() => hasSettings(file, readNodeFile(root, file), settings))) return undefined;
  const ifMeant = takesName ? "" : ` If pods are meant to use it: ${PROGRAM} install --conflist ${file}`;
  return { file, step: `${fact}. If it is left over, move it out of that folder.${ifMeant}` };
}
