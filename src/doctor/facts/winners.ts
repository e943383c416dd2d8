// The config that each runtime uses for a new pod.
import fs from "node:fs";
import path from "node:path";
import { messageOf } from "../../core/errors.ts";
import { PROGRAM } from "../../core/versions.ts";
import { bestEffort, underRoot } from "../../host/files.ts";
import { isExecutable } from "../../host/find-tool.ts";
import { readReceipt } from "../../install/receipt.ts";
import { readConflist, readNodeFile } from "../../platform/conflists.ts";
import {
  allocatingPlugin,
  ipamConfigOf,
  ipamTypeOf,
  parseConflist,
  runtimeObjection,
  type Conflist,
} from "../../platform/formats/conflist.ts";
import { hasBom } from "../../platform/formats/edited-file.ts";
import { copyInMultus, fileBehindMultus, isMultus } from "../../platform/multus.ts";
import { readEventLog } from "../../store/events.ts";
import { storePaths } from "../../store/paths.ts";
import { shellWord } from "../finding.ts";
import { attemptEach, type Gathered } from "./gathered.ts";
import type { Given } from "./given.ts";
import type { RuntimeSetup } from "./runtime-setups.ts";

export interface Winner {
  readonly setup: RuntimeSetup;
  /** The first config by name. */
  readonly first: string;
  /** Where `conflist` is written: in `first`, unless that is Multus's and only names another file. */
  readonly file: string;
  readonly conflist: Conflist;
  /** Multus's own config, when it is in front. */
  readonly multus: Conflist | undefined;
  /** The configs that the runtime passes over. */
  readonly losers: readonly string[];
  readonly pluginPath: readonly string[];
  /** The executable works under host-local's name too, and is then a link to it or a copy. */
  readonly isDisguised: boolean;
}

export const ipamTypesOf = ({ plugins }: Conflist): string[] => plugins.flatMap((plugin) => ipamTypeOf(plugin) ?? []);

export function namesOurs(root: string, file: string): boolean {
  const conflist = readConflist(root, file).value;
  return conflist !== undefined && ipamTypesOf(conflist).includes(PROGRAM);
}

type Loaded =
  | { readonly value: Conflist; readonly problem?: undefined; readonly fix?: undefined }
  | { readonly value?: undefined; readonly problem: string; readonly fix: string };

/** Reads the file as containerd would if it had this name. */
export function loadAsRuntime(root: string, file: string, name = file): Loaded {
  try {
    const text = readNodeFile(root, file);
    const value = parseConflist(file, text);
    if (hasBom(text)) {
      const fix = `Run \`sed -i --follow-symlinks '1s/^\\xEF\\xBB\\xBF//' ${shellWord(file)}\`.`;
      return { problem: `${file}, line 1: it starts with a byte order mark, which runtimes refuse`, fix };
    }
    const objection = runtimeObjection(name, text);
    return objection === undefined
      ? { value }
      : { problem: `${file}: ${objection}`, fix: "Correct that, or move the file away." };
  } catch (error) {
    return { problem: messageOf(error), fix: "Correct that file." };
  }
}

/** Every program that a pod's start calls, flannel's delegate and the IPAM included. */
export function chainOf(conflist: Conflist): string[] {
  const called = conflist.plugins.flatMap(({ type, delegate }) =>
    type === "flannel" ? [type, delegate?.type || "bridge"] : [type],
  );
  return [...new Set([...called, ...ipamTypesOf(conflist)])];
}

/** As for libcni, a name with a slash is no plugin: it could lead out of the folders. */
export function findProgram(root: string, folders: readonly string[], name: string): string | undefined {
  if (name.includes("/")) return undefined;
  return folders.map((folder) => path.join(folder, name)).find((file) => isExecutable(underRoot(root, file)));
}

export function isOursAsHostLocal(root: string, folders: readonly string[]): boolean {
  const file = findProgram(root, folders, "host-local");
  const bytes = file === undefined ? undefined : bestEffort(() => fs.readFileSync(underRoot(root, file)));
  return bytes?.includes(PROGRAM) ?? false;
}

function behindMultus(root: string, first: string, multus: Conflist, others: readonly string[]): [string, Conflist] {
  const copy = copyInMultus(first, multus);
  const file = copy ? undefined : fileBehindMultus(root, multus, others);
  return file === undefined ? [first, copy ?? multus] : [file, parseConflist(file, readNodeFile(root, file))];
}

function winnerOf(root: string, setup: RuntimeSetup): Winner {
  const [first = "", ...rest] = setup.configFiles;
  const outer = parseConflist(first, readNodeFile(root, first));
  const others = rest.filter((other) => !isMultus(readConflist(root, other).value));
  const multus = isMultus(outer) ? outer : undefined;
  const [file, conflist] = multus ? behindMultus(root, first, multus, others) : [first, outer];
  const countIn = (folders: readonly string[]): number =>
    chainOf(conflist).filter((name) => findProgram(root, folders, name)).length;
  const [pluginPath = []] = setup.pluginPaths.toSorted((one, other) => countIn(other) - countIn(one));
  const isDisguised = ipamTypesOf(conflist).includes("host-local") && isOursAsHostLocal(root, pluginPath);
  const losers = others.filter((other) => other !== file);
  return { setup, first, file, conflist, multus, losers, pluginPath, isDisguised };
}

/** The errors are those of first configs that cannot be used. */
export function findWinners({ root, network }: Given, setups: Gathered<RuntimeSetup>): Gathered<Winner> {
  const isWanted = ({ configFiles }: RuntimeSetup): boolean =>
    network === undefined || configFiles.some((file) => readConflist(root, file).value?.name === network);
  return attemptEach({ values: setups.values.filter(isWanted), errors: [] }, (setup) => [winnerOf(root, setup)]);
}

/** Why host-local is taken to have come back, and not to have been there all along. */
export function signOfInstall(root: string, { setup, conflist, pluginPath }: Winner): string | undefined {
  const other = [...setup.configFiles, setup.rewrite?.file ?? []].flat().find((file) => namesOurs(root, file));
  if (other !== undefined) return `${other} names ${PROGRAM}`;
  const { originals = {}, executables = [] } = bestEffort(() => readReceipt(root)) ?? {};
  if (Object.keys(originals).length > 0) return `${PROGRAM} install has switched it`;
  // uninstall has run, and left the executable for the pods that still need it.
  if (executables.length > 0) return undefined;
  const plugin = allocatingPlugin(conflist);
  const log = plugin && bestEffort(() => readEventLog(storePaths(root, ipamConfigOf(conflist, plugin, []))));
  const hasServed = log?.totals.has("allocate") && findProgram(root, pluginPath, PROGRAM);
  return hasServed ? `${PROGRAM} has served this network before` : undefined;
}
