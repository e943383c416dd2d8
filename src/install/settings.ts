// What `install --set` takes, and the node's settings file, to which it writes where no conflist is edited.
import * as z from "zod/mini";
import { ownKeys } from "../core/config-schema.ts";
import { parseNodeSettings, SETTING_NAMES, SETTINGS_FILE } from "../core/config-settings.ts";
import { ErrorCode, Failure, messageOf } from "../core/errors.ts";
import { decode, parseGoJson } from "../core/go-json.ts";
import { nearestName, parseJson, quote } from "../core/text.ts";
import { parseEditedJson } from "../platform/formats/edited-file.ts";
import { readEditable } from "../platform/node-files.ts";
import type { Edit } from "./changes.ts";

/** `null` removes the key. */
export type Settings = Readonly<Record<string, unknown>>;

export interface WantedSettings {
  readonly given: Settings;
  /** From earlier runs. They come back to a file that the platform has written anew. */
  readonly remembered: Settings;
}

const invalid = (message: string): Failure => new Failure(ErrorCode.invalidConfig, message);

const EXAMPLES: Record<string, string> = {
  exclude: `'exclude=["10.1.42.4"]'`,
  onRequest: `'onRequest=["10.1.42.4"]'`,
  gracePeriod: "gracePeriod=600, in seconds",
  lockTimeout: "lockTimeout=30, in seconds",
};

/** Reads `KEY=VALUE`, and judges the value as the plugin will. A value that is not JSON is text. */
export function parseSetting(text: string): Settings {
  const [, key, written = ""] = /^\s*(.*?)\s*=(.*)$/s.exec(text) ?? [];
  if (key === undefined) throw invalid("Write KEY=VALUE, such as reclaim=off");
  if (!SETTING_NAMES.includes(key)) {
    const meant = nearestName(key, SETTING_NAMES);
    const hint = meant === undefined ? "" : ` Did you mean ${meant}?`;
    throw invalid(`There is no key ${quote(key)}.${hint} The keys are ${SETTING_NAMES.join(", ")}`);
  }
  const json = parseJson(written) === undefined ? JSON.stringify(written.trim()) : written;
  try {
    decode(parseGoJson(`{"${key}":${json}}`), z.object(ownKeys));
  } catch (error) {
    throw invalid(`${messageOf(error)}${key in EXAMPLES ? `. For example: --set ${EXAMPLES[key] ?? ""}` : ""}`);
  }
  return { [key]: parseJson(json) };
}

export const noneOf = (keys: readonly string[]): Settings => Object.fromEntries(keys.map((key) => [key, null]));

/** Keys match in any letter case, and the later of two wins. */
function merged(...layers: readonly Settings[]): Settings {
  const byKey = new Map(
    layers.flatMap(Object.entries).map(([key, value]) => [key.toLowerCase(), [key, value] as const]),
  );
  return Object.fromEntries([...byKey.values()].filter(([, value]) => value !== null));
}

/** `fallback` fills in the keys that the file lacks. A file that would be left with no key is removed. */
export function settingsFileEdit(root: string, settings: Settings, fallback: Settings = {}): Edit {
  const before = readEditable(root, SETTINGS_FILE);
  const parsed = before?.trim() ? parseEditedJson(SETTINGS_FILE, before) : {};
  const stated = z.record(z.string(), z.unknown()).safeParse(parsed).data;
  if (!stated) throw invalid(`${SETTINGS_FILE} must hold a JSON object, such as { "reclaim": "on" }`);
  const wanted = merged(fallback, stated, settings);
  if (JSON.stringify(wanted) === JSON.stringify(merged(stated))) return { path: SETTINGS_FILE, before, after: before };
  const after = Object.keys(wanted).length > 0 ? `${JSON.stringify(wanted, undefined, 2)}\n` : undefined;
  return { path: SETTINGS_FILE, before, after };
}

export const settingsAfter = ({ after = "" }: Edit): ReturnType<typeof parseNodeSettings> => parseNodeSettings(after);
