// Changes which IPAM a conflist names, and that IPAM's own keys. Every other byte stays as it is.
import { isDeepStrictEqual } from "node:util";
import { getNodeValue, parseTree, type Node } from "jsonc-parser";
import { ipamTypeOf, parseConflist, runsAnyIpam, usesPodCidr, type Plugin } from "../platform/formats/conflist.ts";
import { ErrorCode, Failure } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import { PROGRAM } from "../core/versions.ts";
import { HOST_LOCAL } from "../platform/plugin-folders.ts";
import {
  applySplices,
  failureOn,
  insertAfter,
  keyOf,
  propertyOf,
  removal,
  replace,
  valueOf,
  type Source,
  type Splice,
} from "./json-splices.ts";
import { noneOf, type Settings } from "./settings.ts";

const TAKE_THE_NAME = "run install --as-host-local, which changes no config";

interface Entry {
  readonly plugin: Plugin;
  readonly node: Node;
}

function entriesOf(source: Source): Entry[] {
  const { plugins } = parseConflist(source.file, source.text);
  const top = parseTree(source.text.replace(/^\uFEFF/, " "));
  const nodes = valueOf(propertyOf(source, top, "plugins"))?.children ?? [top];
  return plugins.flatMap((plugin, index) => (nodes[index] ? { plugin, node: nodes[index] } : []));
}

function assertCanSwitch(source: Source, { plugin, node }: Entry): void {
  const refuse = (cause: string): never => {
    throw failureOn(source, node, cause);
  };
  if (plugin.type === "flannel" && plugin.delegate && "ipam" in plugin.delegate) {
    refuse('flannel does not allow "ipam" inside "delegate"; move it up beside "delegate"');
  }
  const typeKey = propertyOf(source, valueOf(propertyOf(source, node, "ipam")), "type");
  if (plugin.type === "flannel" && typeKey && keyOf(typeKey) !== "type") {
    throw failureOn(source, typeKey, `flannel ignores ${quote(keyOf(typeKey))} in "ipam"; write it in lower case`);
  }
  if (plugin.type === "calico" && (usesPodCidr(plugin) || plugin.ipam?.routes)) {
    refuse(`Calico reads usePodCidr and "routes" only for an IPAM named ${HOST_LOCAL}; ${TAKE_THE_NAME}`);
  }
  if (!runsAnyIpam(plugin) && ipamTypeOf(plugin) === HOST_LOCAL) {
    refuse(`the plugin ${quote(plugin.type)} may work only with an IPAM named ${HOST_LOCAL}; ${TAKE_THE_NAME}`);
  }
}

function nameOurs(source: Source, entry: Entry): Splice[] {
  assertCanSwitch(source, entry);
  const typed = `"type": "${PROGRAM}"`;
  const ipam = valueOf(propertyOf(source, entry.node, "ipam"));
  const type = valueOf(propertyOf(source, ipam, "type"));
  const last = ipam?.children?.at(-1);
  if (type) return type.value === PROGRAM ? [] : [replace(type, `"${PROGRAM}"`)];
  if (last) return [insertAfter(source, last, typed)];
  if (ipam) return [replace(ipam, `{ ${typed} }`)];
  const neighbour = propertyOf(source, entry.node, "type");
  return neighbour ? [insertAfter(source, neighbour, `"ipam": { ${typed} }`)] : [];
}

/** Throws, with the reason and the way forward, when the switch would not work. */
export function switchToOurs(file: string, text: string): string {
  const source = { file, text };
  const entries = entriesOf(source);
  for (const { node } of entries) propertyOf(source, valueOf(propertyOf(source, node, "ipam")), "type");
  const allocating = entries.filter(({ plugin }) => [HOST_LOCAL, PROGRAM].includes(ipamTypeOf(plugin) ?? ""));
  if (allocating.length === 0) {
    const other = entries.map(({ plugin }) => ipamTypeOf(plugin)).find(Boolean);
    const cause = other === undefined ? "none of its plugins has an IPAM" : `its addresses come from ${quote(other)}`;
    throw new Failure(
      ErrorCode.invalidConfig,
      `${file}: ${cause}, and ${PROGRAM} replaces only ${HOST_LOCAL}; name a network that uses it with --conflist FILE`,
    );
  }
  return applySplices(
    text,
    allocating.flatMap((entry) => nameOurs(source, entry)),
  );
}

function nameHostLocal(source: Source, { plugin, node }: Entry, earlier: Plugin | undefined): Splice[] {
  const ipam = propertyOf(source, node, "ipam");
  const type = propertyOf(source, valueOf(ipam), "type");
  const value = valueOf(type);
  if (!ipam || !type || value?.value !== PROGRAM) return [];
  if (plugin.type !== "flannel" || earlier?.ipam?.type) return [replace(value, `"${HOST_LOCAL}"`)];
  return [removal(valueOf(ipam)?.children?.length === 1 ? ipam : type)];
}

/** Judges by the text alone, so that it also holds for a config that is nested, torn or not valid. */
export const namesOurs = (text: string): boolean => /"type"\s*:\s*"host-local-gc"/i.test(text);

/** The `ipam` objects that name this plugin. */
function ourSections(source: Source): Node[] {
  const sections = entriesOf(source).flatMap(({ node }) => valueOf(propertyOf(source, node, "ipam")) ?? []);
  return sections.filter((ipam) => valueOf(propertyOf(source, ipam, "type"))?.value === PROGRAM);
}

function setKey(source: Source, ipam: Node, key: string, value: unknown): Splice[] {
  const property = propertyOf(source, ipam, key);
  const [old, last] = [valueOf(property), ipam.children?.at(-1)];
  if (value === null) return property ? [removal(property)] : [];
  if (old) return isDeepStrictEqual(getNodeValue(old), value) ? [] : [replace(old, JSON.stringify(value))];
  return last ? [insertAfter(source, last, `"${key}": ${JSON.stringify(value)}`)] : [];
}

function setKeys(file: string, start: string, settings: Settings, overwrites: boolean): string {
  return Object.entries(settings).reduce((text, [key, value]) => {
    const source = { file, text };
    const sections = ourSections(source).filter((ipam) => overwrites || !propertyOf(source, ipam, key));
    return applySplices(
      text,
      sections.flatMap((ipam) => setKey(source, ipam, key, value)),
    );
  }, start);
}

export const withSettings = (file: string, text: string, settings: Settings): string =>
  setKeys(file, text, settings, true);

export const withMissingSettings = (file: string, text: string, settings: Settings): string =>
  setKeys(file, text, settings, false);

/** Whether the config names this plugin, with these settings. */
export const hasSettings = (file: string, text: string, settings: Settings): boolean =>
  namesOurs(text) && withSettings(file, text, settings) === text;

/** The values that the config has for these keys. */
export function settingsIn(file: string, text: string, keys: readonly string[]): Settings {
  const source = { file, text };
  const [ipam] = ourSections(source);
  return Object.fromEntries(
    keys.flatMap((key): [string, unknown][] => {
      const node = valueOf(propertyOf(source, ipam, key));
      return node ? [[key, getNodeValue(node)]] : [];
    }),
  );
}

/**
 * `original` is the text from before the switch, where it is known. The keys that `--set` has named go, and the
 * operator's own edits are kept.
 */
export function switchToHostLocal(
  file: string,
  current: string,
  original?: string,
  keys: readonly string[] = [],
): string {
  if (!current.includes(PROGRAM)) return current;
  const unset = noneOf(keys);
  const text = withSettings(file, current, unset);
  if (original !== undefined && withSettings(file, switchToOurs(file, original), unset) === text) return original;
  const source = { file, text };
  const earlier = original === undefined ? [] : parseConflist(file, original).plugins;
  const flannel = earlier.find(({ type }) => type === "flannel");
  return applySplices(
    text,
    entriesOf(source).flatMap((entry) => nameHostLocal(source, entry, flannel)),
  );
}
