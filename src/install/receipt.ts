// What `install` found and made, so that `uninstall` can put back the very same bytes. It can do without.
import fs from "node:fs";
import path from "node:path";
import * as z from "zod/mini";
import { parseJson } from "../core/text.ts";
import { PROGRAM } from "../core/versions.ts";
import { readNodeFile } from "../platform/conflists.ts";
import { bestEffort, unlessAbsent } from "../host/files.ts";
import { entryOf, removeEntry, replaceEntry } from "../platform/node-files.ts";
import { actionOf, type Change, type Edit } from "./changes.ts";
import type { Past, Site } from "./sites/site.ts";

/** Not under /var/lib/cni, which k3s-killall.sh and many operators delete. */
export const RECEIPT_FILE = `/var/lib/${PROGRAM}/install.json`;

const receiptSchema = z.object({
  /** Each conflist's text from before the switch. */
  originals: z.record(z.string(), z.string()),
  /** The same, for the file behind an earlier release's link on k3s. */
  linkedOriginals: z._default(z.record(z.string(), z.string()), {}),
  /** What `--set` has named, by the file that holds it: a live conflist, or the settings file. */
  settings: z._default(z.record(z.string(), z.record(z.string(), z.unknown())), {}),
  /** The keys that the last run with `--replace-settings` gave. */
  replaceable: z._default(z.array(z.string()), []),
  executables: z.array(z.string()),
  /** Each host-local that `install` has replaced. */
  namesTaken: z._default(z.array(z.string()), []),
  /** Those that `install` had to make. */
  folders: z.array(z.string()),
});

export type Receipt = z.output<typeof receiptSchema>;

const readText = (root: string): string | undefined => unlessAbsent(() => readNodeFile(root, RECEIPT_FILE));

export function readReceipt(root: string): Receipt {
  const parsed = receiptSchema.safeParse(parseJson(readText(root) ?? ""));
  return parsed.data ?? receiptSchema.parse({ originals: {}, executables: [], folders: [] });
}

export function pastOf({ originals, linkedOriginals, settings }: Receipt, { live = "" }: Site): Past {
  return { originals: { ...linkedOriginals, ...originals }, setKeys: Object.keys(settings[live] ?? {}) };
}

export const without = <Value>(record: Record<string, Value>, keys: readonly string[]): Record<string, Value> =>
  Object.fromEntries(Object.entries(record).filter(([key]) => !keys.includes(key)));

/** Once these edits have put the site's conflists back. */
export function withoutEdits(receipt: Receipt, { live = "" }: Site, edits: readonly Edit[]): Receipt {
  const files = edits.map((edit) => edit.path);
  return {
    ...receipt,
    originals: without(receipt.originals, files),
    linkedOriginals: without(receipt.linkedOriginals, files),
    settings: without(receipt.settings, [live]),
  };
}

/** A receipt that names no executable is removed. */
export function receiptChanges(root: string, receipt: Receipt): Change[] {
  const isEmpty = receipt.executables.length === 0;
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
