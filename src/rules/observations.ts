// What a look at the node returns, before any of it is tied to a lease.
import type { Owner, Pod, ProcessIdentity } from "../core/lease.ts";
import type { ToolEnvironment, Wiring } from "../core/setup.ts";

/** The outcome of a look that can fail. */
export type Seen<Value> =
  { readonly value: Value; readonly problem?: never } | { readonly value?: never; readonly problem: string };

/** A process chooses these for itself, so they are not read from another user's or an ordinary pod's. */
export interface ProcessWords {
  /** Set for a CNI plugin. */
  readonly plugin?: { readonly command: string; readonly containerId: string } | undefined;
  /** The argument after `-id`, by which a shim names its container. */
  readonly shimId?: string | undefined;
  /** Set for a container runtime. */
  readonly environment?: ToolEnvironment | undefined;
}

export interface Process extends ProcessIdentity, ProcessWords {
  readonly parent: number;
  readonly cgroup: string;
  /** It is root's or the caller's, and in no pod or container. */
  readonly isOfNode: boolean;
}

export interface Thread {
  readonly pid: number;
  readonly tid: number;
  readonly isOwnUser: boolean;
}

export interface ProcessScan {
  readonly processes: readonly Process[];
  /** By netns inode: one thread of each process in it. */
  readonly threads: ReadonlyMap<number, readonly Thread[]>;
  readonly problem: string | undefined;
  /** Why the environment or the arguments of some process could not be read. */
  readonly wordsProblem: string | undefined;
}

/** A mount or an open descriptor that keeps a netns in being. */
export interface NetnsHolder {
  readonly kind: "mount" | "descriptor";
  readonly inode: number;
  readonly description: string;
  /** A mount in the caller's own mount namespace. */
  readonly isOwn: boolean;
  /** By which the netns can be entered, and its ctime there. Missing when it cannot be reached from here. */
  readonly access?: { readonly path: string; readonly ctime: number } | undefined;
}

export interface Link {
  readonly name: string;
  readonly index: number;
  /** "veth", "bridge" and the like. A physical device has none. */
  readonly kind: string | undefined;
  readonly mac: string | undefined;
  readonly master: string | undefined;
  /** Set when its other end, or its parent, is in another netns: the index there, or 0. */
  readonly peerIndex: number | undefined;
  /** The inode of that netns, once it is known. */
  readonly leadsTo: number | undefined;
  readonly cidrs: readonly string[];
  /** The single addresses that the node routes straight to this link, as ptp sets them up. */
  readonly routed: readonly string[];
}

/** A plugin of the chain whose DEL a reclaim runs. */
export interface ChainedDel {
  readonly type: "portmap" | "firewall" | "bandwidth";
  /** The plugin's whole input. */
  readonly config: string;
}

/** What libcni remembered of one ADD. It locates a sandbox and proves nothing. */
export interface CachedSandbox extends Owner {
  readonly file: string;
  readonly addresses: readonly string[];
  readonly netnsPath: string | undefined;
  /** The bridge, the host end of the veth, and bandwidth's device. */
  readonly hostInterfaces: readonly string[];
  /** Of the interface in the sandbox. */
  readonly mac: string | undefined;
  readonly pod: Pod | undefined;
  readonly isCri: boolean;
  readonly modified: number;
  readonly wiring: Wiring | undefined;
  readonly flannelDataDir: string | undefined;
}

/** A runtime that has listed its sandboxes. */
export interface Listing {
  /** The process that listens there, where it is known. */
  readonly server: ProcessIdentity | undefined;
  /** Wall-clock milliseconds: the runtime started no earlier. */
  readonly runningSince: number;
}

/** `failed`: a tool did. `impossible`: this link has no way to be asked. `skipped`: there is no link, or probe is "never". */
export interface NotAsked {
  readonly outcome: "failed" | "impossible" | "skipped";
  readonly problem: string;
}

/** The MAC that answered for each address. */
export type LinkReply =
  | { readonly macs: ReadonlyMap<string, string>; readonly outcome?: never; readonly problem?: never }
  | (NotAsked & { readonly macs?: never });

/** Those of the addresses that answered. */
export type ProbeResult =
  | { readonly answered: readonly string[]; readonly outcome?: never; readonly problem?: never }
  | (NotAsked & { readonly answered?: never });

/** A rule of the node's that sends a host port to a pod. */
export interface HostPortRule {
  readonly address: string;
  /** As `iptables-save` or `nft` prints it. */
  readonly text: string;
  /** Under which it can be removed. Undefined for a rule that iptables did not make. */
  readonly environment: ToolEnvironment | undefined;
}

/** A port of a bridge that leads to a netns that was not found, and that no cache entry names. */
export interface UntracedVeth extends Link {
  /** The uptime at which a sweep first found it so. */
  readonly since: number;
}

/** The links of the namespaces that were entered, and of the node. */
export interface Topology {
  readonly hostNetns: number;
  /** The node's own have `leadsTo` here only where the kernel said so, and not where indexes merely matched. */
  readonly linksByNetns: ReadonlyMap<number, readonly Link[]>;
  /** Namespaces with no thread of the caller's user and no mount in its mount namespace. */
  readonly foreign: ReadonlySet<number>;
}

/** Where the caller runs. A command can be run from anywhere, and a plugin from a container that shares the node's files. */
export interface Place {
  /** Why a command cannot be on the node. */
  readonly problem: string | undefined;
  /** One that Docker or Podman started. It may be the node, as with kind, or a stranger. */
  readonly isContainer: boolean;
  /** When PID 1 started, by the wall clock. */
  readonly startedAt: number;
}
