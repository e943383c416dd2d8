// Who and where this call is: the boot, the node, the process that asked.
import fs from "node:fs";
import { ErrorCode, Failure } from "../../core/errors.ts";
import { TICKS_PER_SECOND, type NodeIdentity, type ProcessIdentity } from "../../core/lease.ts";
import { bestEffort, unlessAbsent } from "../files.ts";
import { environmentValue, namespaceInode, parseKernelSocket, parseStat, type ProcessStatus } from "./parsers.ts";

export const readProc = (file: string): string => fs.readFileSync(`/proc/${file}`, "utf8");

export const ownNetns = (): fs.Stats => fs.statSync("/proc/self/ns/net");

/** As a rootless runtime is. */
export const isInUserNamespace = (): boolean =>
  !/^\s*0\s+0\s+4294967295\s*$/.test(unlessAbsent(() => readProc("self/uid_map")) ?? "0 0 4294967295");

export function statusOf(pid: number | "self", proc = "/proc"): ProcessStatus | undefined {
  const text = unlessAbsent(() => fs.readFileSync(`${proc}/${pid}/stat`, "utf8"));
  return text === undefined ? undefined : parseStat(text);
}

/** A zombie has ended, unless it is only the first thread that has. */
export function isRunning(pid: number, start: number, proc?: string): boolean {
  const status = statusOf(pid, proc);
  return status?.start === start && (!["Z", "X"].includes(status.state) || status.threads > 1);
}

/** Whether a thread of the process runs or waits for the CPU. Such a process is slow, and not stuck. */
export function isRunnable(pid: number): boolean {
  const threads = bestEffort(() => fs.readdirSync(`/proc/${pid}/task`)) ?? [];
  return threads.some((tid) => bestEffort(() => statusOf(Number(tid), `/proc/${pid}/task`))?.state === "R");
}

/** The PIDs that this process deals in are those of /proc, unless /proc was mounted in another PID namespace. */
export const isOwnProc = (): boolean => self().status.pid === process.pid;

/** Kills the process together with its children, if it leads a process group. */
export function endProcess(pid: number): void {
  if (isOwnProc()) for (const target of [-pid, pid]) bestEffort(() => process.kill(target, "SIGKILL"));
}

export function executableOf(pid: number): string {
  // A kernel thread has none, and a user's can be too long to print.
  return bestEffort(() => fs.readlinkSync(`/proc/${pid}/exe`))?.replace(/ \(deleted\)$/, "") ?? "";
}

/** Seconds since boot. Unlike the wall clock, it never steps. */
export const uptime = (proc = "/proc"): number => parseFloat(fs.readFileSync(`${proc}/uptime`, "utf8"));

const BOOT_ID = "sys/kernel/random/boot_id";

/** A node that is an LXD container has a boot ID and an uptime of its own, which only its own /proc shows. */
export const procOfNode = (root: string): string =>
  root !== "/" && fs.existsSync(`${root}/proc/${BOOT_ID}`) ? `${root}/proc` : "/proc";

/** When a process started, as the wall clock now has it. */
export const wallTimeOf = (start: number): number => Date.now() - (uptime() - start / TICKS_PER_SECOND) * 1000;

export interface Self {
  readonly boot: string;
  readonly init: string;
  readonly status: ProcessStatus;
}

let cachedSelf: Self | undefined;

/** What was learnt while the start-up snapshot was built is not true of the process that starts from it. */
export function forgetSelf(): void {
  cachedSelf = undefined;
}

/** PIDs are taken from /proc and not from the process, because /proc is where others will look them up. */
export function self(): Self {
  if (cachedSelf) return cachedSelf;
  const status = statusOf("self");
  if (!status) throw new Failure(ErrorCode.io, "this process is not in /proc; mount the proc of its PID namespace");
  const namespace = bestEffort(() => fs.readlinkSync("/proc/1/ns/pid")) ?? fs.readlinkSync("/proc/self/ns/pid");
  const init = `${namespaceInode(namespace, "pid") ?? 0}-${bestEffort(() => statusOf(1))?.start ?? 0}`;
  cachedSelf = { boot: readProc(BOOT_ID).trim(), init, status };
  return cachedSelf;
}

/** Reads in small steps and stops early, because the kernel walks the sockets of every netns to fill the file. */
export function kernelSocketOf(taskFolder: string): string | undefined {
  const descriptor = fs.openSync(`${taskFolder}/net/netlink`, "r");
  try {
    const chunk = Buffer.allocUnsafe(128);
    for (let text = "", size = 1; size > 0;) {
      size = fs.readSync(descriptor, chunk);
      text += chunk.toString("latin1", 0, size);
      const inode = parseKernelSocket(text);
      if (inode !== undefined) return inode;
    }
    return undefined;
  } finally {
    fs.closeSync(descriptor);
  }
}

export function nodeIdentity(proc = "/proc"): NodeIdentity {
  const boot = proc === "/proc" ? self().boot : fs.readFileSync(`${proc}/${BOOT_ID}`, "utf8").trim();
  return { boot, init: self().init, hostNetns: kernelSocketOf("/proc/self") ?? fs.readlinkSync("/proc/self/ns/net") };
}

function* ancestors(): Generator<ProcessStatus> {
  for (let status = statusOf(self().status.parent); status; status = statusOf(status.parent)) yield status;
}

/** The nearest ancestor that is no CNI plugin. systemd is never the asker: it only inherits orphans. */
export function findAsker(): ProcessIdentity | undefined {
  return bestEffort(() => {
    for (const { pid, start } of ancestors()) {
      if (environmentValue(readProc(`${pid}/environ`), "CNI_COMMAND")) continue;
      const executable = executableOf(pid);
      return executable === "" || executable.endsWith("/systemd") ? undefined : { pid, start, executable };
    }
    return undefined;
  });
}
