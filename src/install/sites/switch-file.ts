// Plans the switch of one conflist, for every platform.
import { readEditable } from "../../platform/node-files.ts";
import type { Edit } from "../changes.ts";
import {
  namesOurs,
  settingsIn,
  switchToHostLocal,
  switchToOurs,
  withMissingSettings,
  withSettings,
} from "../ipam-switch.ts";
import type { Settings, WantedSettings } from "../settings.ts";
import { refusal, type Past } from "./site.ts";

/** In a file that already names this plugin, the operator's own edits beat what an earlier run has set. */
export function switchOn(root: string, file: string, { given, remembered }: WantedSettings, ifAbsent: string): Edit {
  const before = readEditable(root, file);
  if (before === undefined) throw refusal(`${file} does not exist`, ifAbsent);
  const switched = switchToOurs(file, before);
  const restored = namesOurs(before) ? switched : withMissingSettings(file, switched, remembered);
  const original = switched === before ? undefined : switchToHostLocal(file, before);
  return { path: file, before, after: withSettings(file, restored, given), original };
}

export function switchOff(root: string, file: string, { originals, setKeys }: Past): Edit {
  const before = readEditable(root, file);
  return { path: file, before, after: before && switchToHostLocal(file, before, originals[file], setKeys) };
}

export function settingsInFile(root: string, file: string, keys: readonly string[]): Settings {
  const text = readEditable(root, file) ?? "";
  return namesOurs(text) ? settingsIn(file, text, keys) : {};
}
