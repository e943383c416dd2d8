import type { Location } from "../core/config.ts";
import type { Netns, ProcessIdentity } from "../core/lease.ts";
import type {
  CachedSandbox,
  ChainedDel,
  HostPortRule,
  Link,
  Place,
  ProcessScan,
  Thread,
} from "../rules/observations.ts";
import { openHost, type Host } from "./host.ts";
import { deleteHostPort, findHostPorts } from "./net/host-ports.ts";
import { nodeLinkNames } from "./net/links.ts";
import { removeAbandonedProbes } from "./net/probe-child.ts";
import { inodeAt } from "./net/sandbox.ts";
import { deleteAddress, deleteLink, unmountNamespaces } from "./net/teardown.ts";
import { ownNetns } from "./proc/identity.ts";
import { findPlace } from "./proc/place.ts";
import { kernelSocketIn, ProcReader } from "./proc/reader.ts";
import { addressesSeenBy, findNetnsHolders, scanProcesses, type HolderScan } from "./proc/scan.ts";
import { readCache, type Cache } from "./runtime/cni-cache.ts";
import * as leftovers from "./runtime/leftovers.ts";
import { askSocket, usualCriSockets, type SocketReply } from "./runtime/runtimes.ts";

/** What a sweep can see and do on the node, beyond a plugin call. */
export interface SweepHost extends Host {
  place(): Place;
  hostNetns(): number;
  scanProcesses(): Promise<ProcessScan>;
  findNetnsHolders(): Promise<HolderScan>;
  addressesSeenBy(threads: ReadonlyMap<number, Thread>): Promise<ReadonlyMap<number, readonly string[]>>;
  /** Ends the child that reads /proc. The next scan starts another. */
  close(): Promise<void>;
  inodeAt(netnsPath: string): number | undefined;
  kernelSocketIn(netnsPath: string): Promise<string | undefined>;
  nodeLinkNames(): ReadonlySet<string>;

  /** With `containerIds`, it reads their entries and only the newest of the others. */
  readCache(location: Location, containerIds?: ReadonlySet<string>): Cache;
  usualCriSockets(): string[];
  askSocket(socket: string, server: ProcessIdentity | undefined): Promise<SocketReply>;

  unmountNamespaces(namespaces: readonly Netns[]): Promise<void>;
  deleteLink(link: Link, netnsPath?: string): Promise<void>;
  deleteAddress(cidr: string, link: Link, netnsPath: string): Promise<void>;
  removeAbandonedProbes(): Promise<void>;
  runChainedDel(del: ChainedDel, context: leftovers.DelContext): Promise<void>;
  findHostPorts(isIpv6: boolean, environments: leftovers.Environments): Promise<HostPortRule[]>;
  deleteHostPort(rule: HostPortRule, onStart: (pid: number) => void): Promise<void>;
  removeCacheEntry(entry: CachedSandbox): void;
  removeLoopbackEntry(entry: CachedSandbox, before: number): void;
  removeFlannelConfig(network: string, containerId: string, dataDir: string | undefined, before: number): void;
}

/** `program` is our own executable, which is started again to read /proc. */
export function openSweepHost(root = "/", program = process.execPath): SweepHost {
  const reader = new ProcReader(program);
  return {
    ...openHost(root, program),
    place: () => findPlace(root),
    hostNetns: () => ownNetns().ino,
    scanProcesses: () => scanProcesses(reader),
    findNetnsHolders: () => findNetnsHolders(reader),
    addressesSeenBy: (threads) => addressesSeenBy(reader, threads),
    close: () => reader.close(),
    inodeAt,
    kernelSocketIn: (netnsPath) => kernelSocketIn(netnsPath, program),
    nodeLinkNames,
    readCache: (location, containerIds) => readCache(root, location, containerIds),
    usualCriSockets: () => usualCriSockets(root),
    askSocket: (socket, server) => askSocket(root, socket, server),
    unmountNamespaces: (namespaces) => unmountNamespaces(root, namespaces),
    deleteLink,
    deleteAddress,
    removeAbandonedProbes,
    runChainedDel: (del, context) => leftovers.runChainedDel(root, del, context),
    findHostPorts: (isIpv6, environments) => findHostPorts(root, isIpv6, environments),
    deleteHostPort: (rule, onStart) => deleteHostPort(root, rule, onStart),
    removeCacheEntry: leftovers.removeCacheEntry,
    removeLoopbackEntry: leftovers.removeLoopbackEntry,
    removeFlannelConfig: (...args) => leftovers.removeFlannelConfig(root, ...args),
  };
}
