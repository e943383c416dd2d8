// What a check says, and the wording that the checks share.
import { errnoOf, messageOf, ToolFailure } from "../core/errors.ts";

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

/** For a file that could not be read. `status` and `fix` apply when the fault is the file's. */
export function unreadable(error: unknown, status: Status, fix = "Correct that file, and run doctor again."): Finding {
  if (isDenied(error)) return skipped(`not everything can be read: ${messageOf(error)}`, AS_ROOT);
  return error instanceof ToolFailure ? toolFailed(messageOf(error)) : { status, message: messageOf(error), fix };
}

export const unread = (errors: readonly unknown[], status: Status = "skipped"): Finding[] =>
  errors.map((error) => unreadable(error, status));

const MOST_NAMED = 5;

/** "a, b, c, d, e and 7 more" */
export function some(items: readonly string[]): string {
  const named = items.slice(0, MOST_NAMED).join(", ");
  return items.length > MOST_NAMED ? `${named} and ${items.length - MOST_NAMED} more` : named;
}

/** People paste a fix into a root shell, so outside text in it has to stay one word. */
export const shellWord = (text: string): string =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
