// Reading one process, or each in turn.
import fs from "node:fs";
import { errnoOf, messageOf } from "../../core/errors.ts";
import { toolEnvironmentOf } from "../../core/setup.ts";
import type { Process, ProcessWords, Thread } from "../../rules/observations.ts";
import { isRuntimeProgram } from "../../rules/runtime.ts";
import { bestEffort, isAbsence, listFolder, unlessAbsent } from "../files.ts";
import { executableOf, isInUserNamespace, readProc, statusOf } from "./identity.ts";
import { environmentValue, namespaceInode } from "./parsers.ts";
import { realUserOf, trustOf, type Trust } from "./trust.ts";

export const listPids = (): number[] => fs.readdirSync("/proc").map(Number).filter(Number.isInteger);

export const argumentsOf = (pid: number): string[] => unlessAbsent(() => readProc(`${pid}/cmdline`))?.split("\0") ?? [];

/** A rootless runtime's pods are all in its user namespace, so what it may not read is not one of them. */
export const hiddenProcessesProblem = (pids: readonly number[]): string | undefined =>
  pids.includes(1) || isInUserNamespace() ? undefined : "/proc hides other users' processes";

/** Undefined for an error that hides nothing of ours. */
export function readProblem(pid: number, error: unknown): string | undefined {
  // The kernel answers EACCES, too, for a process that is reaped in the middle of the call.
  if (isAbsence(error) || !fs.existsSync(`/proc/${pid}`)) return undefined;
  if (["EACCES", "EPERM"].includes(errnoOf(error) ?? "") && isInUserNamespace()) return undefined;
  return `process ${pid} cannot be read: ${messageOf(error)}`;
}

/** Visits every process, and returns why one could not be read. One that ends meanwhile is no problem. */
export function forEachProcess(visit: (pid: number) => void): string | undefined {
  const pids = listPids();
  let problem = hiddenProcessesProblem(pids);
  for (const pid of pids) {
    try {
      visit(pid);
    } catch (error) {
      problem ??= readProblem(pid, error);
    }
  }
  return problem;
}

export interface TrustedProcess {
  readonly pid: number;
  readonly trust: Exclude<Trust, "stranger">;
  readonly words: readonly string[];
  readonly variable: (name: string) => string | undefined;
}

/** The processes whose arguments and environment count, chosen by their first word. One that cannot be read is left out. */
export function trustedProcesses(isWanted: (program: string) => boolean = () => true): TrustedProcess[] {
  const found: TrustedProcess[] = [];
  forEachProcess((pid) => {
    const trust = trustOf(pid);
    if (trust === "stranger") return;
    const words = argumentsOf(pid);
    if (!isWanted(words[0] ?? "")) return;
    const environ = bestEffort(() => readProc(`${pid}/environ`)) ?? "";
    // A container's first process begins as the node's, and may have become the pod's program meanwhile.
    if (trustOf(pid) === trust) found.push({ pid, trust, words, variable: (name) => environmentValue(environ, name) });
  });
  return found;
}

export function netnsOfThread({ pid, tid }: Pick<Thread, "pid" | "tid">): number | undefined {
  const link = unlessAbsent(() => fs.readlinkSync(`/proc/${pid}/task/${tid}/ns/net`));
  return link === undefined ? undefined : namespaceInode(link, "net");
}

export interface ProcessReading extends Omit<Process, keyof ProcessWords> {
  readonly isOwnUser: boolean;
  readonly isStranger: boolean;
  /** Each netns that it has a thread in, and that thread. */
  readonly namespaces: readonly (readonly [inode: number, tid: number])[];
}

export function readProcess(pid: number): ProcessReading | undefined {
  const namespaces = new Map<number, number>();
  for (const tid of listFolder(`/proc/${pid}/task`).map(Number)) {
    const inode = netnsOfThread({ pid, tid });
    if (inode !== undefined && !namespaces.has(inode)) namespaces.set(inode, tid);
  }
  // A zombie keeps its cgroup, and uses nothing.
  const status = namespaces.size > 0 ? statusOf(pid) : undefined;
  if (!status) return undefined;
  const trust = trustOf(pid);
  return {
    pid,
    start: status.start,
    parent: status.parent,
    executable: executableOf(pid),
    cgroup: unlessAbsent(() => readProc(`${pid}/cgroup`)) ?? "",
    isOwnUser: realUserOf(pid) === process.getuid?.(),
    isStranger: trust === "stranger",
    isOfNode: trust === "node",
    namespaces: [...namespaces],
  };
}

/** These two files are read from the process's memory, and block while it holds its memory lock. */
export function readWords(pid: number): ProcessWords {
  const environ = readProc(`${pid}/environ`);
  const valueOf = (name: string): string | undefined => environmentValue(environ, name);
  const containerId = valueOf("CNI_CONTAINERID");
  return {
    plugin: containerId ? { command: valueOf("CNI_COMMAND") ?? "", containerId } : undefined,
    shimId: argumentsOf(pid).find((_, index, words) => words[index - 1] === "-id"),
    environment: isRuntimeProgram(executableOf(pid)) ? toolEnvironmentOf(valueOf) : undefined,
  };
}
