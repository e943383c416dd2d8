// Multus's config sorts first, and hands each pod on to the cluster's own network.
import path from "node:path";
import { readConflist } from "./conflists.ts";
import { parseConflist, type Conflist } from "./formats/conflist.ts";

export const isMultus = (conflist: Conflist | undefined): boolean =>
  conflist?.plugins[0]?.type.startsWith("multus") ?? false;

/** Most often it has a copy of that network's config, which a change to the original does not reach. */
export function copyInMultus(file: string, { plugins: [multus] }: Conflist): Conflist | undefined {
  const copy: unknown = Array.isArray(multus?.delegates) ? multus.delegates[0] : undefined;
  return copy === undefined ? undefined : parseConflist(`${file}: delegates.0`, JSON.stringify(copy));
}

/** Without a copy it names a file or a network, or leaves it to its daemon to take the next file of `others`. */
export function fileBehindMultus(
  root: string,
  { plugins: [multus] }: Conflist,
  others: readonly string[],
): string | undefined {
  const named = multus?.clusterNetwork;
  if (typeof named !== "string" || named === "") return others[0];
  // The path is one inside Multus's pod.
  const isNamed = (file: string): boolean =>
    path.basename(file) === path.basename(named) || readConflist(root, file).value?.name === named;
  return others.find(isNamed) ?? others[0];
}
