// What `install` found and made, so that `uninstall` can put back the very same bytes. It can do without.
import fs from "node:fs";
import path from "node:path";
import * as z from "zod/mini";
import { parseJson } from "../core/text.ts";
import { PROGRAM } from "../core/versions.ts";
import { readNodeFile } from "../platform/conflists.ts";
import { bestEffort, unlessAbsent } from "../host/files.ts";
import { entryOf, removeEntry, replaceEntry } from "../platform/node-files.ts";
import { actionOf, type Change } from "./changes.ts";

/** Not under /var/lib/cni, which k3s-killall.sh and many operators delete. */
export const RECEIPT_FILE = `/var/lib/${PROGRAM}/install.json`;

const receiptSchema = z.object({
  /** Each conflist's text from before the switch. */
  originals: z.record(z.string(), z.string()),
  /** The same, for a file that our link leads to. Release 0.1.0 would delete such a file from under the link. */
  linkedOriginals: z._default(z.record(z.string(), z.string()), {}),
  /** What `--set` has named, by the live conflist of each network. */
  settings: z._default(z.record(z.string(), z.record(z.string(), z.unknown())), {}),
  executables: z.array(z.string()),
  /** Those that `install` had to make. */
  folders: z.array(z.string()),
});

export type Receipt = z.output<typeof receiptSchema>;

const readText = (root: string): string | undefined => unlessAbsent(() => readNodeFile(root, RECEIPT_FILE));

export function readReceipt(root: string): Receipt {
  const parsed = receiptSchema.safeParse(parseJson(readText(root) ?? ""));
  return parsed.data ?? { originals: {}, linkedOriginals: {}, settings: {}, executables: [], folders: [] };
}

/** A receipt with nothing in it is removed. */
export function receiptChanges(root: string, receipt: Receipt): Change[] {
  const isEmpty =
    Object.keys({ ...receipt.originals, ...receipt.linkedOriginals }).length + receipt.executables.length === 0;
  const [before, after] = [readText(root), isEmpty ? undefined : `${JSON.stringify(receipt, undefined, 2)}\n`];
  if (before === after) return [];
  const entry = entryOf(root, RECEIPT_FILE);
  const apply = async (): Promise<void> => {
    if (after !== undefined) return replaceEntry(entry, after, { mode: 0o600 }, () => undefined);
    const folders = receipt.folders.toSorted().reverse();
    for (const folder of folders) bestEffort(() => fs.rmdirSync(entryOf(root, folder)));
    removeEntry(entry);
    bestEffort(() => fs.rmdirSync(path.dirname(entry)));
  };
  return [{ action: actionOf(before, after), path: RECEIPT_FILE, apply }];
}
