// What a check says, and the wording that the checks share.
import { DEFAULT_DATA_DIR } from "../core/config.ts";
import { errnoOf, messageOf, ToolFailure } from "../core/errors.ts";
import { podName } from "../core/lease.ts";
import { PROGRAM } from "../core/versions.ts";
import type { Judgement } from "../reclaim/judge.ts";
import type { Session } from "../store/session.ts";

export const STATUSES = ["ok", "warn", "fail", "skipped"] as const;
export type Status = (typeof STATUSES)[number];

/** These fields are a public interface. */
export interface Finding {
  readonly status: Status;
  /** What was found, with its evidence. */
  readonly message: string;
  /** What to do, or what a skipped check needs. */
  readonly fix: string | null;
}

export const ok = (message: string): Finding => ({ status: "ok", message, fix: null });
export const warn = (message: string, fix: string): Finding => ({ status: "warn", message, fix });
export const fail = (message: string, fix: string): Finding => ({ status: "fail", message, fix });
export const skipped = (message: string, needs: string): Finding => ({ status: "skipped", message, fix: needs });

export const orElse = (findings: readonly Finding[], fallback: Finding): Finding[] =>
  findings.length > 0 ? [...findings] : [fallback];

export const AS_ROOT = "Run doctor as root, on the node itself or in its PID and network namespaces.";

export const isDenied = (error: unknown): boolean => ["EACCES", "EPERM"].includes(errnoOf(error) ?? "");

export const REPAIR_TOOL = "Install, repair or upgrade the program that it names, and run doctor again.";

/** For a check that a program kept from running. Without root, that is no fault of the node's. */
export function toolFailed(message: string): Finding {
  if (process.geteuid?.() !== 0) return skipped(message, AS_ROOT);
  return warn(message, REPAIR_TOOL);
}

/** For a file that could not be read. `status` is what that means when the fault is the file's. */
export function unreadable(error: unknown, status: Status = "skipped"): Finding {
  if (isDenied(error)) return skipped(`not everything can be read: ${messageOf(error)}`, AS_ROOT);
  if (error instanceof ToolFailure) return toolFailed(messageOf(error));
  return { status, message: messageOf(error), fix: "Correct that file, and run doctor again." };
}

const MOST_NAMED = 5;

/** "a, b, c, d, e and 7 more" */
export function some(items: readonly string[]): string {
  const named = items.slice(0, MOST_NAMED).join(", ");
  return items.length > MOST_NAMED ? `${named} and ${items.length - MOST_NAMED} more` : named;
}

/** People paste a fix into a root shell, so outside text in it has to stay one word. */
export const shellWord = (text: string): string =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

/** One of our commands, aimed at the same network as this run. */
export function commandFor({ host, network }: Session, words: string): string {
  const flags = [
    `--network ${network.name}`,
    network.dataDir === DEFAULT_DATA_DIR ? [] : `--data-dir ${shellWord(network.dataDir)}`,
    host.root === "/" ? [] : `--root ${shellWord(host.root)}`,
  ];
  return `\`${PROGRAM} ${words} ${flags.flat().join(" ")}\``;
}

export function holderOf({ lease, record }: Judgement): string {
  return podName(record.pod) ?? (lease.containerId ? `container ${lease.containerId.slice(0, 13)}` : "no owner");
}

/** "10.1.42.7 (default/web)" */
export const describeLease = (judgement: Judgement): string => `${judgement.lease.address} (${holderOf(judgement)})`;
