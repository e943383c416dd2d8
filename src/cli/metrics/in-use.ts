// Whether the node's runtime is set up to call this plugin.
import { PROGRAM } from "../../core/versions.ts";
import type { Facts } from "../../doctor/facts/facts.ts";
import { ipamTypesOf, type Winner } from "../../doctor/facts/winners.ts";
import { PLUGIN_FOLDERS } from "../../host/known-paths.ts";
import { readCachedConfigs } from "../../operator/cached-configs.ts";
import { allocatingPlugin } from "../../platform/formats/conflist.ts";
import { isOursAsHostLocal, OWN_PLUGIN_FOLDER } from "../../platform/plugin-folders.ts";

export function isPluginInUse({ root, given, winners }: Facts): boolean {
  const { values, errors } = winners();
  if (errors.length > 0) return false;
  if (values.length > 0) {
    const replaceable = values.filter(({ conflist }) => allocatingPlugin(conflist));
    const isOurs = ({ conflist, hasName }: Winner): boolean => hasName || ipamTypesOf(conflist).includes(PROGRAM);
    return replaceable.length > 0 && replaceable.every(isOurs);
  }
  // A runtime with no conflist on disk, such as Nomad, is known by its latest ADD.
  const latest = readCachedConfigs(root).find(
    (conflist) => (given.network === undefined || conflist.name === given.network) && allocatingPlugin(conflist),
  );
  return (
    (latest && ipamTypesOf(latest).includes(PROGRAM)) ||
    [OWN_PLUGIN_FOLDER, ...PLUGIN_FOLDERS].some((folder) => isOursAsHostLocal(root, [folder]))
  );
}
