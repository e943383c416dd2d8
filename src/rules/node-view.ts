// One look at a node: all that its leases are judged by. It is plain JSON, so a bug report can carry it.
import {
  netnsOf,
  type Attachment,
  type Lease,
  type LeaseRecord,
  type NodeIdentity,
  type Sandbox,
} from "../core/lease.ts";
import type { Wiring } from "../core/setup.ts";
import type { SweepNote } from "../core/sweep-note.ts";
import type { Trigger } from "./action.ts";
import type { Caller, Sign } from "./evidence.ts";
import type { CachedSandbox, Link, Listing, NetnsHolder, Place, ProbeResult, UntracedVeth } from "./observations.ts";

export interface RuntimeAnswer {
  readonly listed: Sign;
  /** Those of the runtimes that may have started the sandbox. It is empty unless all of them answered. */
  readonly listings: readonly Listing[];
  /** The process that made the ADD still runs. */
  readonly isAskerRunning: boolean;
}

/** A lease, with what was seen of its sandbox. */
export interface ObservedLease {
  readonly lease: Lease;
  readonly address: string;
  /** The lease's own, or one that was pieced together for a lease of host-local's. */
  readonly record: LeaseRecord;
  readonly cache: CachedSandbox | undefined;
  readonly wiring: Wiring | undefined;
  /** Its netns, or its plain file, is still at its path. */
  readonly isPresent: Sign;
  /** These two are missing where the verdict does not need them. */
  readonly probe?: ProbeResult | undefined;
  readonly runtime?: RuntimeAnswer | undefined;
}

export interface ObservedNetns {
  readonly inode: number;
  /** By which it could be entered when it was found. */
  readonly paths: readonly string[];
  /** A process that has a thread in it. */
  readonly pid: number | undefined;
  /** It has no thread of the caller's user, and no mount in the caller's mount namespace. */
  readonly isForeign: boolean;
  /** These three are missing where no verdict needs them. */
  readonly addresses: readonly string[] | undefined;
  readonly links: readonly Link[] | undefined;
  readonly kernelSocket: string | undefined;
}

/** A process that bears the ID of a lease's container. Nothing else of its environment or arguments is kept. */
export interface ContainerProcess {
  readonly containerId: string;
  readonly pid: number;
  /** A `member` is in the container's cgroup, or is its shim and has a child. */
  readonly role: "plugin" | "member" | "shim";
  /** A plugin's verb. */
  readonly command?: string;
}

export interface NodeView {
  readonly caller: Caller;
  readonly trigger: Trigger;
  /** The ADD that asked for the sweep, if it still has no address. */
  readonly addInHand: Attachment | undefined;
  /** What the ADD that asked found at its own CNI_NETNS. */
  readonly ownSandbox: Sandbox | undefined;
  /** Who looks, and from where. */
  readonly self: NodeIdentity;
  readonly place: Place;
  /** The node as its ADDs see it. */
  readonly node: NodeIdentity;
  /** When the look began, on both clocks of a record. */
  readonly uptime: number;
  readonly awake: number;

  /** The last sweep's, if that was in this boot. */
  readonly note: SweepNote | undefined;
  /** The store is new, or the lease directory is not the one that it knew. */
  readonly isDirectoryUnknown: boolean;
  readonly isInventory: boolean;
  /** The network's present one. */
  readonly wiring: Wiring | undefined;
  readonly leases: readonly ObservedLease[];

  readonly processes: readonly ContainerProcess[];
  /** Why some process could not be read, and why only its environment or arguments could not. */
  readonly processProblem: string | undefined;
  readonly wordsProblem: string | undefined;

  /** The inode of the caller's own netns. */
  readonly hostNetns: number;
  readonly namespaces: readonly ObservedNetns[];
  readonly holders: readonly NetnsHolder[];
  readonly holderProblem: string | undefined;

  /** The node's own. */
  readonly links: readonly Link[];
  readonly untraced: readonly UntracedVeth[];
  /** Why some link or address could not be seen. */
  readonly wireProblem: string | undefined;

  /** Why some sandbox of this network may have an address that was not seen. */
  readonly unseenSandbox: string | undefined;
  /** False for a command that only looks. */
  readonly mayProbeRange: boolean;
  /** What the link said of the addresses that have no lease. */
  readonly rangeProbe?: ProbeResult | undefined;
}

/** The inode of the lease's netns, if that is at its path. */
export const presentInode = ({ record, isPresent }: ObservedLease): number | undefined =>
  isPresent.seen === "yes" ? netnsOf(record.sandbox)?.inode : undefined;

/** Only libcni's cache knows of it. */
export const isLost = ({ lease }: ObservedLease): boolean => !lease.file && !lease.record;

/** The same for all the addresses of one interface. */
export const sandboxKeyOf = ({ lease }: ObservedLease): string =>
  lease.containerId === "" ? lease.address : `${lease.containerId} ${lease.ifname}`;

/** The uptime of our own ADD. A sandbox whose netns that ADD could not see may have had an untraced veth from the start. */
export const addedAt = ({ record }: ObservedLease): number | undefined =>
  record.origin === "add" && netnsOf(record.sandbox) ? record.uptime : undefined;
