import type { Location } from "../core/config.ts";
import type { NodeIdentity, ProcessIdentity, Sandbox } from "../core/lease.ts";
import type { Wiring } from "../core/setup.ts";
import type { Sign } from "../rules/evidence.ts";
import type { CachedSandbox, Link, LinkReply } from "../rules/observations.ts";
import { awakeSeconds, sleep } from "./clock.ts";
import { linksIn, nodeLinks } from "./net/links.ts";
import { askLink, forgetNeighbours, hasNeighbour } from "./net/neighbours.ts";
import { nodeAddressTest } from "./net/node-address.ts";
import { identifyForAdd, identifySandbox, isPresent } from "./net/sandbox.ts";
import { findAsker, nodeIdentity, procOfNode, uptime } from "./proc/identity.ts";
import { cachedOwnersOf } from "./runtime/cni-cache.ts";
import { criSocketsOf } from "./runtime/sockets.ts";
import { startSweeper, type Sweeper, type SweeperOptions } from "./sweeper-process.ts";

/** All that a plugin call knows of the node. The model test puts a simulated node behind it. */
export interface Host {
  /** Where the node's file system is mounted. */
  readonly root: string;
  identity(): NodeIdentity;
  uptime(): number;
  awake(): number;
  sleep(seconds: number): Promise<void>;
  findAsker(): ProcessIdentity | undefined;
  criSocketsOf(pid: number): string[];

  identifySandbox(path: string): Sandbox;
  identifyForAdd(path: string, isCri: boolean): Sandbox;
  isPresent(sandbox: Sandbox): Sign;
  linksIn(netnsPath: string): Promise<Link[]>;
  cachedOwnersOf(location: Location, addresses: readonly string[]): CachedSandbox[] | undefined;

  isNodeAddress(address: string): boolean;
  nodeLinks(subnets: readonly string[]): Promise<Link[]>;
  /** `senders` are spare IPv4 addresses in the subnets, for a link on which the node has none to ask from. */
  askLink(wiring: Wiring, addresses: readonly string[], senders: readonly string[]): Promise<LinkReply>;
  hasNeighbour(address: string): boolean;
  forgetNeighbours(addresses: readonly string[], seconds?: number): Promise<void>;

  startSweeper(options: SweeperOptions): Sweeper;
}

/** `program` is our own executable. */
export function openHost(root = "/", program = process.execPath): Host {
  const proc = procOfNode(root);
  let identity: NodeIdentity | undefined;
  return {
    root,
    identity: () => (identity ??= nodeIdentity(proc)),
    uptime: () => uptime(proc),
    awake: awakeSeconds,
    sleep,
    findAsker,
    criSocketsOf: (pid) => criSocketsOf(root, pid),
    identifySandbox: (path) => identifySandbox(root, path),
    identifyForAdd: (path, isCri) => identifyForAdd(root, path, isCri),
    isPresent: (sandbox) => isPresent(root, sandbox),
    linksIn,
    cachedOwnersOf: (location, addresses) => cachedOwnersOf(root, location, addresses),
    isNodeAddress: nodeAddressTest(),
    nodeLinks,
    askLink,
    hasNeighbour,
    forgetNeighbours: (addresses, seconds) => forgetNeighbours(addresses, { seconds }),
    startSweeper: (options) => startSweeper(program, options),
  };
}
