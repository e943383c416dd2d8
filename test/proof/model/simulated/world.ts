// The state of a simulated node's kernel and runtimes. It is plain data, which the steps change and the host reads.
import type { CachedSandbox, ChainedDel, Process } from "../../../../src/rules/observations.ts";
import type { SimulatedProcess } from "./processes.ts";

export const HOST_NETNS = 1;

/** The one interface of a netns. */
export interface Nic {
  readonly kind: "veth" | "macvlan" | "tun" | "dummy";
  readonly mac: string;
  /** A veth's end on the node. */
  readonly hostEnd?: { readonly name: string; readonly index: number };
  /** The bridge of that end, or a macvlan's master. ptp has none. */
  readonly device?: string;
  /** Where a veth ends that does not end on the node. */
  readonly outer?: Netns;
  addresses: string[];
  /** gVisor answers for addresses that no interface carries. */
  answersFor: string[];
  /** What the node routes to `hostEnd`. */
  routed: string[];
}

export interface Netns {
  readonly inode: number;
  readonly ctime: number;
  /** Where it is mounted. */
  path?: string | undefined;
  /** Nothing in /proc shows a socket's netns. */
  holder?: "descriptor" | "socket" | undefined;
  nic?: Nic | undefined;
  readonly isBystander?: boolean;
}

export interface Program extends Omit<Process, "isOfNode"> {
  /** Undefined for the node's. */
  readonly netns?: Netns;
  readonly isOtherUser?: boolean;
  readonly socket?: string;
  /** What it lists there. Without this the socket serves something other than CRI. */
  listed?: readonly string[];
  readonly runningSince: number;
  readonly isBystander?: boolean;
}

/** `probe` is what `ip` does to ask the link, `proc` the child that reads /proc, and `cache` a fault in reading libcni's that nothing expects. */
export type Tool = "ip" | "nsenter" | "umount" | "flock" | "portmap" | "iptables" | "probe" | "proc" | "cache";

export interface World {
  boot: number;
  uptime: number;
  /** The seconds of that in which it was suspended. */
  asleep: number;
  /** The plugin's own processes, by PID. */
  readonly plugins: Map<number, SimulatedProcess>;
  nextPid: number;
  /** Who holds host-local's lock. */
  flock?: { readonly pid: number; readonly descriptor: number; readonly inode: number } | undefined;
  readonly namespaces: Set<Netns>;
  readonly programs: Set<Program>;
  /** libcni's, by container ID. */
  readonly cache: Map<string, CachedSandbox & { readonly chainedDels: readonly ChainedDel[] }>;
  /** The addresses that host ports lead to, by container ID. */
  readonly hostPorts: Map<string, readonly string[]>;
  readonly brokenTools: Map<Tool, "fails" | "hangs" | "cannot">;
  /** Paths at or below which nothing can be changed, each with its errno. */
  readonly frozenPaths: Map<string, string>;
  /** A router on the link answers for every address. */
  hasProxyArp: boolean;
  /** Addresses of machines on the link that are not this node's. */
  readonly lanHosts: Set<string>;
}

/** The kernel frees a netns when the last thing that holds it goes, and its links with it. */
export function collectGarbage({ namespaces, programs }: World): void {
  const entered = new Set(Array.from(programs, ({ netns }) => netns));
  for (const netns of namespaces) {
    if (netns.path === undefined && !netns.holder && !entered.has(netns)) namespaces.delete(netns);
  }
}
