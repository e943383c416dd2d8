// The node's own values for our keys, for the networks whose config does not state them.
import * as z from "zod/mini";
import { ownKeys } from "./config-schema.ts";
import { ErrorCode, Failure, messageOf } from "./errors.ts";
import { decode, parseGoJson, type GoDocument } from "./go-json.ts";
import { nearestName, quote } from "./text.ts";
import { PROGRAM } from "./versions.ts";

export const SETTINGS_FILE = `/etc/${PROGRAM}/settings.json`;
export const SETTING_NAMES = Object.keys(ownKeys);

const valuesSchema = z.object(ownKeys);
const statedSchema = z.object(Object.fromEntries(SETTING_NAMES.map((key) => [key, z.optional(z.unknown())])));
const statedInConfigSchema = z.object({ ipam: z.optional(statedSchema) });

export interface NodeSettings {
  /** Only the keys that the file states. */
  readonly values: Partial<z.output<typeof valuesSchema>>;
  readonly warnings: readonly string[];
}

export const NO_SETTINGS: NodeSettings = { values: {}, warnings: [] };

const pick = (values: NodeSettings["values"], isWanted: (key: string) => boolean): NodeSettings["values"] =>
  Object.fromEntries(Object.entries(values).filter(([key]) => isWanted(key)));

export function parseNodeSettings(text: string): NodeSettings {
  const warnings: string[] = [];
  try {
    // Trimming also drops a byte order mark.
    const document = parseGoJson(text.trim() || "{}", "it");
    const values = decode(document, valuesSchema, (_, key) => {
      const meant = nearestName(key, SETTING_NAMES);
      const hint = meant === undefined ? "" : `; did you mean "${meant}"?`;
      warnings.push(`the key ${quote(key)} in ${SETTINGS_FILE} is unknown and ignored${hint}`);
    });
    const stated = decode(document, statedSchema);
    return { values: pick(values, (key) => stated[key] !== undefined), warnings };
  } catch (error) {
    const code = error instanceof Failure ? error.code : ErrorCode.invalidConfig;
    throw new Failure(code, `${SETTINGS_FILE}: ${messageOf(error)}`);
  }
}

/** The settings that apply to this network config. A key in the config wins. */
export function settingsFor(document: GoDocument, { values }: NodeSettings): NodeSettings["values"] {
  if (Object.keys(values).length === 0) return values;
  const { ipam } = decode(document, statedInConfigSchema);
  return pick(values, (key) => ipam?.[key] === undefined);
}
