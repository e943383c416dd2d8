// The config that each runtime uses for a new pod.
import { messageOf } from "../../core/errors.ts";
import { PROGRAM } from "../../core/versions.ts";
import { bestEffort } from "../../host/files.ts";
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
import { findProgram, isOursAsHostLocal } from "../../platform/plugin-folders.ts";
import { readEventLog } from "../../store/events.ts";
import { storePaths } from "../../store/paths.ts";
import { shellWord } from "../finding.ts";
import { attemptEach, known, type Gathered } from "./gathered.ts";
import type { Given } from "./given.ts";
import type { RuntimeSetup } from "./runtime-setups.ts";

export interface Winner {
  readonly setup: RuntimeSetup;
  /** The config that the runtime loads: the first by name, or with `max_conf_num` one of the first. */
  readonly first: string;
  /** Where `conflist` is written: in `first`, unless that is Multus's and only names another file. */
  readonly file: string;
  readonly conflist: Conflist;
  /** Multus's own config, when it is in front. */
  readonly multus: Conflist | undefined;
  /** The configs that the runtime passes over. */
  readonly losers: readonly string[];
  readonly pluginPath: readonly string[];
  /** This program has the name host-local there. */
  readonly hasName: boolean;
  /** And the config calls it by that name. */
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

/** A running containerd says whether it has loaded its configs, and the file can say which line is at fault. */
export function loadWinner(root: string, { setup }: Winner, file: string): Loaded {
  const [read, said] = [loadAsRuntime(root, file), setup.running?.loadProblem];
  if (read.problem !== undefined || said === undefined) return read;
  return { problem: `containerd says: ${said}`, fix: `Correct that file, or move it out of ${setup.configFolder}.` };
}

/** Every program that a pod's start calls, flannel's delegate and the IPAM included. */
export function chainOf(conflist: Conflist): string[] {
  const called = conflist.plugins.flatMap(({ type, delegate }) =>
    type === "flannel" ? [type, delegate?.type || "bridge"] : [type],
  );
  return [...new Set([...called, ...ipamTypesOf(conflist)])];
}

function behindMultus(root: string, first: string, multus: Conflist, others: readonly string[]): [string, Conflist] {
  const copy = copyInMultus(first, multus);
  const file = copy ? undefined : fileBehindMultus(root, multus, others);
  return file === undefined ? [first, copy ?? multus] : [file, parseConflist(file, readNodeFile(root, file))];
}

function winnerOf(root: string, setup: RuntimeSetup, first: string, index: number): Winner {
  const loaded = setup.running?.networks[index];
  const rest = setup.configFiles.slice(setup.running?.networks.length || 1);
  const written = parseConflist(first, loaded?.text ?? readNodeFile(root, first));
  const outer = { ...written, cniVersion: loaded?.cniVersion ?? written.cniVersion };
  const others = rest.filter((other) => !isMultus(readConflist(root, other).value));
  const multus = isMultus(outer) ? outer : undefined;
  const [file, conflist] = multus ? behindMultus(root, first, multus, others) : [first, outer];
  const rankOf = (folders: readonly string[]): number =>
    chainOf(conflist).filter((name) => findProgram(root, folders, name)).length;
  const ranked = setup.pluginPaths.toSorted((one, other) => rankOf(other) - rankOf(one));
  const best = ranked.filter((folders) => rankOf(folders) === rankOf(ranked[0] ?? []));
  const named = best.find((folders) => bestEffort(() => isOursAsHostLocal(root, folders)));
  const [pluginPath, hasName] = [named ?? best[0] ?? [], named !== undefined];
  const isDisguised = hasName && ipamTypesOf(conflist).includes("host-local");
  const losers = others.filter((other) => other !== file);
  return { setup, first, file, conflist, multus, losers, pluginPath, hasName, isDisguised };
}

/** The errors are those of first configs that cannot be used. */
export function findWinners({ root, network }: Given, setups: Gathered<RuntimeSetup>): Gathered<Winner> {
  const isWanted = ({ configFiles }: RuntimeSetup): boolean =>
    network === undefined || configFiles.some((file) => readConflist(root, file).value?.name === network);
  return attemptEach(known(setups.values.filter(isWanted)), (setup) =>
    setup.configFiles
      .slice(0, setup.running?.networks.length || 1)
      .map((file, index) => winnerOf(root, setup, file, index)),
  );
}

/** Why host-local is taken to have come back, and not to have been there all along. */
export function signOfInstall(root: string, { setup, conflist, pluginPath }: Winner): string | undefined {
  const other = [...setup.configFiles, setup.rewrite?.file ?? []].flat().find((file) => namesOurs(root, file));
  if (other !== undefined) return `${other} names ${PROGRAM}`;
  const { originals = {}, executables = [], namesTaken = [] } = bestEffort(() => readReceipt(root)) ?? {};
  if (namesTaken.length > 0) return `${PROGRAM} install has taken that name`;
  if (Object.keys(originals).length > 0) return `${PROGRAM} install has switched it`;
  // uninstall has run, and left the executable for the pods that still need it.
  if (executables.length > 0) return undefined;
  const plugin = allocatingPlugin(conflist);
  const log = plugin && bestEffort(() => readEventLog(storePaths(root, ipamConfigOf(conflist, plugin, []))));
  const hasServed = log?.totals.has("allocate") && findProgram(root, pluginPath, PROGRAM);
  return hasServed ? `${PROGRAM} has served this network before` : undefined;
}
