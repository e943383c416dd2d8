// What the programs of a winning config say of themselves.
import { PROGRAM } from "../../core/versions.ts";
import { findProgram } from "../../platform/plugin-folders.ts";
import { askPluginVersions, askProgramVersion } from "../../platform/plugin-version.ts";
import type { Seen } from "../../rules/observations.ts";
import { chainOf, type Winner } from "./winners.ts";

export interface CalledProgram {
  readonly file: string;
  /** It is this program, under either name. */
  readonly isOurs: boolean;
  /** Its answer to VERSION. */
  readonly cniVersions: Seen<readonly string[]>;
  /** Ours, as in "0.1.0 (commit 882c180)". */
  readonly release: string | undefined;
}

async function askProgram(root: string, file: string, isOurs: boolean): Promise<CalledProgram> {
  const cniVersions = await askPluginVersions(root, file);
  const release = isOurs && cniVersions.value ? await askProgramVersion(root, file) : undefined;
  return { file, isOurs, cniVersions, release };
}

/** Those that are in the runtime's folders. */
export function askPrograms(root: string, { conflist, pluginPath, isDisguised }: Winner): Promise<CalledProgram[]> {
  const ownName = isDisguised ? "host-local" : PROGRAM;
  return Promise.all(
    chainOf(conflist).flatMap((name) => {
      const file = findProgram(root, pluginPath, name);
      return file === undefined ? [] : askProgram(root, file, name === ownName);
    }),
  );
}
