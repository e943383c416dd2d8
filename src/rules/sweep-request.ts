// What a sweep is asked to do, and what it reports. Both cross the boundary between a plugin call and its sweeper.
import type { Network } from "../core/config.ts";
import type { ErrorCode } from "../core/errors.ts";
import type { Attachment, Sandbox } from "../core/lease.ts";
import type { AddressInUse } from "../core/sweep-note.ts";
import type { Action, FileState, Trigger } from "./action.ts";
import type { Caller } from "./evidence.ts";
import type { State } from "./verdict.ts";

/** The ADD that asked for the sweep. It may have ended by the time that the sweep looks. */
export interface AskingAdd {
  readonly attachment: Attachment;
  /** What it found at its own CNI_NETNS. */
  readonly ownSandbox: Sandbox | undefined;
  /** The fingerprints of the leases that its container had then. */
  readonly earlierLeases: readonly string[];
}

export interface SweepRequest {
  readonly caller: Caller;
  readonly trigger: Trigger;
  /** `look` changes nothing and takes no lock. `record` puts back, adopts and forgets. `reclaim` also frees. */
  readonly scope: "look" | "record" | "reclaim";
  readonly add?: AskingAdd | undefined;
  readonly cniPath?: string | undefined;
  /** Read the addresses of every netns, and not only of those that a verdict needs. */
  readonly entersAll?: boolean;
}

export interface ReportedError {
  readonly code: ErrorCode;
  readonly message: string;
}

export interface ReportedLease {
  readonly address: string;
  /** Its address, pod and container, in words. */
  readonly name: string;
  readonly state: State;
  readonly reason: string;
  readonly fileState: FileState;
  readonly planned: Action["kind"];
  /** The lease has been freed, or its deletion stands. */
  readonly isGone: boolean;
  /** Why a lease that is dead or a ghost stays all the same. */
  readonly obstacle: string | undefined;
}

export interface SweepReport {
  /** By the uptime clock. */
  readonly began: number;
  readonly leases: readonly ReportedLease[];
  readonly inUse: readonly AddressInUse[];
  /** Another ADD may be the newer sandbox of a pod that is starting, or see what this one could not. */
  readonly dependsOnCaller: boolean;
  /** host-local's lock is busy, or its disk fails. That must not pass for a full range. */
  readonly lockError: ReportedError | undefined;
}

export interface SweeperInput {
  readonly network: Network;
  readonly request: SweepRequest;
}

/** A sweeper sends its log, and then one report or one error. */
export interface SweeperMessage {
  readonly log?: string;
  readonly report?: SweepReport;
  readonly error?: ReportedError;
}
