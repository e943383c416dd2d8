import type { Owner } from "../core/lease.ts";

/** Evidence has three values. A look that failed is `unseen`, never `no`. */
export type Sign = { readonly seen: "no" } | { readonly seen: "yes" | "unseen"; readonly detail: string };

export const NO: Sign = { seen: "no" };
export const yes = (detail: string): Sign => ({ seen: "yes", detail });
export const unseen = (detail: string): Sign => ({ seen: "unseen", detail });
export const problemSign = (problem: string | undefined): Sign => (problem === undefined ? NO : unseen(problem));

/** One `yes` settles it; failing that, one look that failed leaves it open. */
export function anyOf(...signs: Sign[]): Sign {
  return signs.find((sign) => sign.seen === "yes") ?? signs.find((sign) => sign.seen === "unseen") ?? NO;
}

/** Why a CRI sandbox with no process cannot still be starting. */
export interface StartEvidence {
  /** The runtime that answers was started after the lease was made. */
  readonly runtimeRestarted: boolean;
  readonly hasSuccessor: boolean;
  /** Seconds awake since the ADD, or since an adopted lease was first seen. */
  readonly age: number;
  readonly gracePeriod: number;
  /** By the wall clock, which may have jumped. */
  readonly predatesRuntime: boolean;
}

/** All that is known about one lease. */
export interface Evidence {
  /** `none`: one of host-local's that libcni's cache does not know. */
  readonly sandbox: "netns" | "file" | "vm" | "none";
  readonly path: string | undefined;
  readonly isCri: boolean;
  /** Somebody made its file by hand. */
  readonly isReserved: boolean;
  readonly isFromOtherBoot: boolean;
  /** The netns or plain file that the lease was given to is still at its path. */
  readonly isPresent: Sign;
  /** Someone still uses the sandbox. */
  readonly owner: Sign;
  /** Its shim runs, with or without a child. */
  readonly shim: Sign;
  /** The address still answers. */
  readonly wire: Sign;
  /** A thread, descriptor or mount holds what may be its netns. */
  readonly holder: Sign;
  /** Why this process may not see what the lease's ADD saw. */
  readonly hidden: string | undefined;
  /** The right runtime lists the sandbox. */
  readonly listed: Sign;
  readonly start: StartEvidence;
}

export type Caller =
  | { readonly kind: "add" }
  /** `valid` is the runtime's own list of attachments, as it was at that `uptime` and wall-clock `time`. */
  | { readonly kind: "gc"; readonly valid: readonly Owner[]; readonly uptime: number; readonly time: number }
  /** `assumesNode` is the operator's word that this container is the node. */
  | { readonly kind: "operator"; readonly assumesNode?: boolean | undefined };
