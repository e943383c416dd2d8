// The configs that libcni has kept with its results. They are all that names a network with no conflist on disk.
import path from "node:path";
import * as z from "zod/mini";
import { parseJson } from "../core/text.ts";
import { bestEffort, listFolder, readBounded, underRoot } from "../host/files.ts";
import { CACHE_FOLDERS } from "../host/runtime/cni-cache.ts";
import { parseConflist, type Conflist } from "../platform/formats/conflist.ts";

const entrySchema = z.object({ config: z.string() });

/** Each distinct config once, the latest ADD's first. Torn entries are left out: doctor is what reports those. */
export function readCachedConfigs(root: string, folders: readonly string[] = CACHE_FOLDERS): Conflist[] {
  const entries = folders.flatMap((nodeFolder) => {
    const folder = underRoot(root, nodeFolder);
    return (bestEffort(() => listFolder(folder)) ?? []).flatMap((name) => {
      const file = bestEffort(() => readBounded(path.join(folder, name)));
      const config = file && entrySchema.safeParse(parseJson(file.text)).data?.config;
      return file && config ? [{ config, modified: Number(file.stats.mtimeMs) }] : [];
    });
  });
  const configs = new Set(entries.sort((one, other) => other.modified - one.modified).map(({ config }) => config));
  return [...configs].flatMap(
    (config) => bestEffort(() => parseConflist("libcni's cache", Buffer.from(config, "base64").toString())) ?? [],
  );
}
