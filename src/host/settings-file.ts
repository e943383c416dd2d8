import fs from "node:fs";
import { NO_SETTINGS, parseNodeSettings, SETTINGS_FILE, type NodeSettings } from "../core/config-settings.ts";
import { readBounded, underRoot } from "./files.ts";

export function readNodeSettings(root: string): NodeSettings {
  const file = underRoot(root, SETTINGS_FILE);
  // Most nodes have no such file, and every pod start asks. This way of asking throws no exception.
  return fs.statSync(file, { throwIfNoEntry: false }) ? parseNodeSettings(readBounded(file).text) : NO_SETTINGS;
}
