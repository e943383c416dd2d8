// The files on the node that can still make a runtime call this plugin.
import * as z from "zod/mini";
import { namesOurs } from "./ipam-switch.ts";
import { parseJson } from "../core/text.ts";
import { sleep } from "../host/clock.ts";
import { readNodeFile } from "../platform/conflists.ts";
import { isAbsence } from "../host/files.ts";
import { isRunning, statusOf } from "../host/proc/identity.ts";
import { trustedProcesses } from "../host/proc/processes.ts";

const RELOAD_SECONDS = 1;
const LONGEST_ADD_SECONDS = 60;

const cacheEntrySchema = z.object({ kind: z.string(), config: z.string() });

/** The conflist inside an entry of libcni's cache, and undefined for any other text. */
export function cachedConfigOf(text: string): string | undefined {
  const encoded = cacheEntrySchema.safeParse(parseJson(text)).data?.config;
  return encoded === undefined ? undefined : Buffer.from(encoded, "base64").toString();
}

/** A file that cannot be read counts, because it may. */
export function fileNamesOurs(root: string, file: string): boolean {
  try {
    const text = readNodeFile(root, file);
    return namesOurs(cachedConfigOf(text) ?? text);
  } catch (error) {
    return !isAbsence(error);
  }
}

/** An ADD that began under the old config saves it only later. Resolves to whether all such calls have ended. */
export async function waitForRunningAdds(): Promise<boolean> {
  await sleep(RELOAD_SECONDS);
  const adds = trustedProcesses()
    .filter(({ variable }) => variable("CNI_COMMAND") === "ADD")
    .flatMap(({ pid }) => statusOf(pid) ?? []);
  if (adds.length === 0) return true;
  for (let waited = 0; waited < LONGEST_ADD_SECONDS; waited += RELOAD_SECONDS) {
    const haveEnded = !adds.some(({ pid, start }) => isRunning(pid, start));
    // The rest of the chain runs before libcni writes its cache.
    await sleep(RELOAD_SECONDS);
    if (haveEnded) return true;
  }
  return false;
}
