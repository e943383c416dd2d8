import type { Location } from "../core/config.ts";
import type { Netns, NodeIdentity, ProcessIdentity, Sandbox } from "../core/lease.ts";
import type { Wiring } from "../core/setup.ts";
import type { Sign } from "../rules/evidence.ts";
import type { CacheEntry, ChainedDel, Link, LinkReply, ProcessScan, Thread } from "../rules/observations.ts";
import { sleep } from "./clock.ts";
import { bestEffort } from "./files.ts";
import { kernelSocketIn, linksIn, nodeLinkNames, nodeLinks } from "./net/links.ts";
import { askLink, forgetNeighbours, hasNeighbour } from "./net/neighbours.ts";
import { nodeAddressTest } from "./net/node-address.ts";
import { identifyForAdd, identifySandbox, inodeAt, isPresent } from "./net/sandbox.ts";
import { deleteAddress, deleteLink, unmountNamespaces } from "./net/teardown.ts";
import { findAsker, kernelSocketOf, nodeIdentity, ownNetns, procOfNode, uptime } from "./proc/identity.ts";
import { ProcReader } from "./proc/reader.ts";
import { addressesSeenBy, findNetnsHolders, scanProcesses, type HolderScan } from "./proc/scan.ts";
import { vantageProblem } from "./proc/vantage.ts";
import { readCache, type Cache } from "./runtime/cni-cache.ts";
import { removeCacheEntry, removeFlannelConfig, runChainedDel, type DelContext } from "./runtime/leftovers.ts";
import { askSocket, criSocketsOf, usualCriSockets, type SocketReply } from "./runtime/runtimes.ts";
import { NEVER_OVER, type IsOver } from "./tools.ts";

/** All that the allocator knows of the node. The model test puts a simulated node behind it. */
export interface Host {
  /** Where the node's file system is mounted. */
  readonly root: string;
  /** The same host, on which whatever is waited for fails once `isOver` says so. */
  limitedBy(isOver: IsOver): Host;
  /** Ends the child that reads /proc. The next scan starts another. */
  close(): Promise<void>;

  identity(): NodeIdentity;
  /** The netns of PID 1, named as `hostNetns` is in an identity. */
  netnsOfInit(): string | undefined;
  uptime(): number;
  sleep(seconds: number): Promise<void>;
  /** The time that `limitedBy` allowed is up. */
  readonly isOver: IsOver;
  findAsker(): ProcessIdentity | undefined;
  vantageProblem(written: number): string | undefined;

  identifySandbox(path: string): Sandbox;
  identifyForAdd(path: string, isCri: boolean): Sandbox;
  isPresent(sandbox: Sandbox): Sign;

  scanProcesses(): Promise<ProcessScan>;
  findNetnsHolders(): Promise<HolderScan>;
  addressesSeenBy(threads: ReadonlyMap<number, Thread>): Promise<ReadonlyMap<number, readonly string[]>>;
  inodeAt(netnsPath: string): number | undefined;
  hostNetns(): number;
  isNodeAddress(address: string): boolean;
  nodeLinks(subnets: readonly string[]): Promise<Link[]>;
  nodeLinkNames(): ReadonlySet<string>;
  linksIn(netnsPath: string): Promise<Link[]>;
  kernelSocketIn(netnsPath: string): Promise<string | undefined>;
  /** `senders` are spare IPv4 addresses in the subnets, for a link on which the node has none to ask from. */
  askLink(wiring: Wiring, addresses: readonly string[], senders: readonly string[]): Promise<LinkReply>;
  hasNeighbour(address: string): boolean;

  /** With `containerIds`, it reads their entries and only the newest of the others. */
  readCache(location: Location, containerIds?: ReadonlySet<string>): Cache;
  criSocketsOf(pid: number): string[];
  usualCriSockets(): string[];
  askSocket(socket: string, server: ProcessIdentity | undefined): Promise<SocketReply>;

  unmountNamespaces(namespaces: readonly Netns[]): Promise<void>;
  deleteLink(name: string, netnsPath?: string): Promise<void>;
  deleteAddress(cidr: string, name: string, netnsPath: string): Promise<void>;
  forgetNeighbours(addresses: readonly string[]): Promise<void>;
  runChainedDel(del: ChainedDel, context: DelContext): Promise<void>;
  removeCacheEntry(entry: CacheEntry): void;
  removeFlannelConfig(network: string, containerId: string, dataDir: string | undefined, before: number): void;
}

/** `program` is our own executable, which is started again to read /proc. */
export function openHost(root = "/", program = process.execPath): Host {
  const proc = procOfNode(root);
  const reader = new ProcReader(program);
  const isNodeAddress = nodeAddressTest();
  let identity: NodeIdentity | undefined;
  const limitedBy = (isOver: IsOver): Host => ({
    root,
    limitedBy,
    close: () => reader.close(),
    identity: () => (identity ??= nodeIdentity(proc)),
    netnsOfInit: () => bestEffort(() => kernelSocketOf("/proc/1")),
    uptime: () => uptime(proc),
    sleep,
    isOver,
    findAsker,
    vantageProblem: (written) => vantageProblem(root, written),
    identifySandbox: (path) => identifySandbox(root, path),
    identifyForAdd: (path, isCri) => identifyForAdd(root, path, isCri),
    isPresent: (sandbox) => isPresent(root, sandbox),
    scanProcesses: () => scanProcesses({ reader, isOver }),
    findNetnsHolders: () => findNetnsHolders({ reader, isOver }),
    addressesSeenBy: (threads) => addressesSeenBy({ reader, isOver }, threads),
    inodeAt,
    hostNetns: () => ownNetns().ino,
    isNodeAddress,
    nodeLinks: (subnets) => nodeLinks(subnets, isOver),
    nodeLinkNames,
    linksIn: (netnsPath) => linksIn(netnsPath, isOver),
    kernelSocketIn: (netnsPath) => kernelSocketIn(netnsPath, program, isOver),
    askLink: (wiring, addresses, senders) => askLink(wiring, addresses, senders, isOver),
    hasNeighbour,
    readCache: (location, containerIds) => readCache(root, location, containerIds),
    criSocketsOf: (pid) => criSocketsOf(root, pid),
    usualCriSockets: () => usualCriSockets(root),
    askSocket: (socket, server) => askSocket(root, socket, server, isOver),
    unmountNamespaces: (namespaces) => unmountNamespaces(root, namespaces, isOver),
    deleteLink: (name, netnsPath) => deleteLink(name, { netnsPath, isOver }),
    deleteAddress: (cidr, name, netnsPath) => deleteAddress(cidr, name, { netnsPath, isOver }),
    forgetNeighbours: (addresses) => forgetNeighbours(addresses, isOver),
    runChainedDel: (del, context) => runChainedDel(root, del, context, isOver),
    removeCacheEntry,
    removeFlannelConfig: (...args) => removeFlannelConfig(root, ...args),
  });
  return limitedBy(NEVER_OVER);
}
