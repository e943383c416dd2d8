// k3s's settings, as it merges them from its YAML files and its command line.
import { isMap, isNode, parseAllDocuments } from "yaml";
import { assertUtf8, failureAt, linesOf, withoutBom } from "./edited-file.ts";
import { messageOf } from "../../core/errors.ts";

export interface K3sSetting {
  /** More than one for a list or a repeated flag. Where k3s wants one value, it takes the last. */
  readonly values: readonly string[];
  /** The file that set it last, or "process PID". */
  readonly source: string;
  /** A flag beats every config file. */
  readonly isFlag: boolean;
}

export type K3sSettings = ReadonlyMap<string, K3sSetting>;

/** A key that ends in `+` adds to the earlier values. */
type Entry = readonly [key: string, values: readonly string[]];

function textOf(value: unknown): string {
  if (value === null || value === undefined) return "";
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** `start` is the number of lines in the file before `text`. An error never quotes the file, which holds a token. */
function parseEntries(file: string, text: string, start = 0): Entry[] {
  const lineAt = (offset = 0): number => start + linesOf(text.slice(0, offset)).length;
  // Like k3s: YAML 1.1, the first document only, and the last of two equal keys.
  const [document] = parseAllDocuments(text, { version: "1.1", uniqueKeys: false, prettyErrors: false });
  if (!document) return [];
  // k3s takes a comment that has no space before it.
  const error = document.errors.find(({ code, pos }) => code !== "MISSING_CHAR" || text[pos[0]] !== "#");
  if (error) {
    const cause = error.code.toLowerCase().replaceAll("_", " ");
    throw failureAt(file, lineAt(error.pos[0]), `it is not valid YAML (${cause})`);
  }
  const { contents } = document;
  const valueOf = (node: unknown): unknown => {
    try {
      return isNode(node) ? node.toJS(document) : node;
    } catch (problem) {
      throw failureAt(file, lineAt(isNode(node) ? node.range?.[0] : 0), messageOf(problem));
    }
  };
  if (isMap(contents)) {
    return contents.items.map(({ key, value }) => [textOf(valueOf(key)), [valueOf(value)].flat().map(textOf)]);
  }
  if (valueOf(contents) === null) return [];
  throw failureAt(file, lineAt(contents?.range[0]), 'it must hold lines of the form "key: value"');
}

const KEY_AT_MARGIN = /^(?=["']?[\w-]+\+?["']?[ \t]*:(?:\s|$))/m;
const NEEDED_KEY = /\b(data-dir|flannel-|container-runtime-endpoint|node-(name|ip|external-ip)|(cluster|service)-cidr)/;

/** k3s forgives more than the YAML standard does. So a file that fails is read key by key, for the keys that we use. */
export function parseK3sYaml(file: string, original: string): Entry[] {
  assertUtf8(file, original);
  const text = withoutBom(original).replace(/\r\n?/g, "\n");
  try {
    return parseEntries(file, text);
  } catch {
    let start = 0;
    return text.split(KEY_AT_MARGIN).flatMap((entry) => {
      const before = start;
      start += linesOf(entry).length - 1;
      // k3s lets a list in brackets or a quoted text go on at the margin.
      const indented = entry.replace(/\n(?!---|\.\.\.|\t)/g, "\n ");
      return NEEDED_KEY.test(entry.replace(/^\s*#.*/gm, "")) ? parseEntries(file, indented, before) : [];
    });
  }
}

const LONG_NAMES = new Map([
  ["c", "config"],
  ["d", "data-dir"],
  ["s", "server"],
]);

/** A flag with no value is `true`. */
export function parseK3sFlags(args: readonly string[]): Map<string, string[]> {
  const flags = new Map<string, string[]>();
  args.forEach((word, index) => {
    const [, name, attached] = /^--?([a-z][\w-]*)(?:=(.*))?$/s.exec(word) ?? [];
    if (name === undefined) return;
    const next = args[index + 1];
    const key = LONG_NAMES.get(name) ?? name;
    flags.set(key, [
      ...(flags.get(key) ?? []),
      attached ?? (next === undefined || next.startsWith("-") ? "true" : next),
    ]);
  });
  return flags;
}

export interface K3sLayer {
  readonly source: string;
  readonly isFlag: boolean;
  readonly entries: Iterable<Entry>;
}

/** Flags that are given several times add up, and add to the config files' list. */
const LIST_FLAG = /^(disable|tls-san|node-(label|taint|ip|external-ip)|(cluster|service)-cidr|.*-arg)$/;

export function mergeK3sLayers(layers: readonly K3sLayer[]): K3sSettings {
  const settings = new Map<string, K3sSetting>();
  for (const { source, isFlag, entries } of layers) {
    for (const [written, values] of entries) {
      const bare = written.replace(/\+$/, "");
      const key = LONG_NAMES.get(bare) ?? bare;
      const adds = isFlag ? LIST_FLAG.test(key) : bare !== written;
      settings.set(key, { values: [...((adds && settings.get(key)?.values) || []), ...values], source, isFlag });
    }
  }
  return settings;
}
