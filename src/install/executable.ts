// Puts this program in a CNI folder, and proves that it runs there before anything can call it.
import path from "node:path";
import { PROGRAM } from "../core/versions.ts";
import { draftOf, entryOf, hasContent, hasEntry, replaceEntry } from "../platform/node-files.ts";
import { askPluginVersions } from "../platform/plugin-version.ts";
import type { Change } from "./changes.ts";
import type { Payload } from "./payload.ts";
import { buildChanges, placeOfBuild, unusedBuildChanges } from "./portable-builds.ts";
import { refusal } from "./sites/site.ts";

export async function assertRuns(root: string, file: string): Promise<void> {
  const { problem } = await askPluginVersions(root, file);
  if (problem === undefined) return;
  throw refusal(
    `the executable does not run on this node (${problem})`,
    "the CNI folder must not be mounted noexec, and a node without glibc 2.28 and libstdc++ needs the portable archive",
  );
}

/**
 * By rename, so a call that is under way keeps the old file and the next one gets the whole new one. Such a call also
 * keeps its portable build, which only the upgrade after this one removes.
 */
function changesFor(root: string, file: string, { bytes, build }: Payload): Change[] {
  const [entry, folder] = [entryOf(root, file), path.dirname(file)];
  const place = build && placeOfBuild(folder, build);
  const copying = place ? buildChanges(root, build, place, () => assertRuns(root, `${place}/bin/${PROGRAM}`)) : [];
  if (hasContent(entry, bytes)) return copying;
  const tidying = unusedBuildChanges(root, folder).filter((change) => change.path !== place);
  const apply = (): Promise<void> => replaceEntry(entry, bytes, { mode: 0o755 }, () => assertRuns(root, draftOf(file)));
  return [...tidying, ...copying, { action: hasEntry(root, file) ? "update" : "create", path: file, apply }];
}

/** Each is a copy, and replaces the entry: a write through a link would reach another program. */
export const executableChanges = (root: string, files: readonly string[], payload: Payload): Change[] =>
  files.flatMap((file) => changesFor(root, file, payload));
