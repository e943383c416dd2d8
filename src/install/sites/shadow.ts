// A runtime loads only the first config of its folder, so a switch of any other changes nothing.
import path from "node:path";
import * as z from "zod/mini";
import { parseJson } from "../../core/text.ts";
import { PROGRAM } from "../../core/versions.ts";
import { bestEffort } from "../../host/files.ts";
import { configFilesIn, configFolders, readNodeFile } from "../../platform/conflists.ts";
import { allocatingPlugin, parseConflist } from "../../platform/formats/conflist.ts";
import { targetOf } from "../../platform/node-files.ts";
import { hasSettings } from "../ipam-switch.ts";
import type { Settings } from "../settings.ts";
import type { Site } from "./site.ts";

export interface Shadow {
  /** The config that the runtime loads in place of ours. */
  readonly file: string;
  readonly step: string;
}

const multusSchema = z.object({
  type: z.string().check(z.startsWith("multus")),
  delegates: z.nullish(z.array(z.unknown())),
  clusterNetwork: z.nullish(z.string()),
});
const chainSchema = z.object({ plugins: z.array(z.unknown()) });

function multusIn(text: string): z.output<typeof multusSchema> | undefined {
  const value = parseJson(text);
  return multusSchema.safeParse(chainSchema.safeParse(value).data?.plugins[0] ?? value).data;
}

/** Multus either holds a copy of the next config, or names it, by its path inside Multus's pod or by its network. */
function handsOnTo(text: string, switched: readonly string[], settings: Settings): boolean {
  const { delegates, clusterNetwork } = multusIn(text) ?? {};
  const [copy] = delegates ?? [];
  if (copy !== undefined) {
    return bestEffort(() => hasSettings("Multus's copy", JSON.stringify(copy), settings)) ?? false;
  }
  if (!clusterNetwork || !/\.(conf|conflist|json)$/.test(clusterNetwork)) return true;
  return switched.some((file) => path.basename(file) === path.basename(clusterNetwork));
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
  const [file] = configFilesIn(root, folder);
  if (file === undefined || file >= live) return undefined;
  if (switched.some((other) => targetOf(root, other) === targetOf(root, file))) return undefined;
  const text = bestEffort(() => readNodeFile(root, file)) ?? "";
  if (takesName && (multusIn(text) || bestEffort(() => allocatingPlugin(parseConflist(file, text))))) return undefined;
  const fact = `${takesFirstConfig ? "The runtime" : "Unlike podman, a Kubernetes runtime"} loads ${file}, which sorts before ${path.basename(live)}`;
  if (multusIn(text)) {
    if (handsOnTo(text, switched, settings)) return undefined;
    const fix =
      "Restart Multus's pod, so that it copies the change. If you wrote that file, make the change there too.";
    return { file, step: `${fact}, and has Multus use a config that lacks this change. ${fix}` };
  }
  if (bestEffort(() => hasSettings(file, text, settings))) return undefined;
  const ifMeant = takesName ? "" : ` If pods are meant to use it: ${PROGRAM} install --conflist ${file}`;
  return { file, step: `${fact}. If it is left over, move it out of that folder.${ifMeant}` };
}
