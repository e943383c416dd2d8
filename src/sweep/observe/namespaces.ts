import { addressOfCidr } from "../../core/address.ts";
import { messageOf } from "../../core/errors.ts";
import type { HolderScan } from "../../host/proc/scan.ts";
import type { SweepHost } from "../../host/sweep-host.ts";
import { inParallel } from "../../host/tools.ts";
import type { ObservedNetns } from "../../rules/node-view.ts";
import type { Link, ProcessScan, Thread, Topology } from "../../rules/observations.ts";
import { isPair } from "../../rules/reach.ts";

/** A netns has a path for each of its processes, and a few are enough to find a way in later. */
const MOST_PATHS = 4;

const addressesOn = (links: readonly Link[]): string[] => links.flatMap(({ cidrs }) => cidrs.map(addressOfCidr));

/** What can be told of the node's veths without `ip`. */
function vethsByName(host: SweepHost): Link[] {
  const unknown = { index: 0, kind: "veth", mac: undefined, master: undefined, peerIndex: 0, leadsTo: undefined };
  const names = [...host.nodeLinkNames()].filter((name) => name.startsWith("veth"));
  return names.map((name) => ({ name, ...unknown, cidrs: [], routed: [] }));
}

/** Every netns that can be found on the node. Entering one costs a child process, so each is entered only on need. */
export class Namespaces implements Topology {
  readonly hostNetns: number;
  readonly scan: ProcessScan;
  readonly holderScan: HolderScan;
  readonly linksByNetns = new Map<number, readonly Link[]>();
  readonly foreign = new Set<number>();
  /** The node's own links. */
  links: readonly Link[] = [];
  /** Why some address, or the node's links, could not be seen. */
  problem: string | undefined;

  private readonly host: SweepHost;
  private readonly paths = new Map<number, string[]>();
  private readonly addresses = new Map<number, readonly string[]>();
  /** Each resolves to why the netns could not be entered. */
  private readonly visits = new Map<number, Promise<string | undefined>>();

  /** In the order of a sandbox's life: its plugin, its veth, its address. A veth then has its netns among the holders. */
  static async find(host: SweepHost, subnets: readonly string[]): Promise<Namespaces> {
    const scan = await host.scanProcesses();
    const threads = new Map<number, Thread>();
    // The node's own addresses come with its links: its file in /proc lists every route.
    for (const [inode, [thread]] of scan.threads) if (thread && inode !== host.hostNetns()) threads.set(inode, thread);
    const [links, addresses] = await Promise.all([
      host.nodeLinks(subnets).catch(messageOf),
      host.addressesSeenBy(threads),
    ]);
    const namespaces = new Namespaces(host, scan, await host.findNetnsHolders());
    for (const [inode, carried] of addresses) namespaces.addresses.set(inode, carried);
    namespaces.setNodeLinks(links);
    return namespaces;
  }

  private constructor(host: SweepHost, scan: ProcessScan, holderScan: HolderScan) {
    this.host = host;
    this.hostNetns = host.hostNetns();
    this.scan = scan;
    this.holderScan = holderScan;
    const ours = new Set<number>();
    const addPath = (inode: number, path: string, isOurs: boolean): void => {
      if (!this.paths.get(inode)?.push(path)) this.paths.set(inode, [path]);
      if (isOurs) ours.add(inode);
    };
    for (const { inode, access, isOwn } of holderScan.holders) if (access) addPath(inode, access.path, isOwn);
    for (const [inode, threads] of scan.threads) {
      for (const { pid, tid, isOwnUser } of threads) addPath(inode, `/proc/${pid}/task/${tid}/ns/net`, isOwnUser);
    }
    for (const inode of this.paths.keys()) if (!ours.has(inode)) this.foreign.add(inode);
  }

  private setNodeLinks(links: readonly Link[] | string): void {
    if (typeof links === "string") {
      this.problem = `the node's links cannot be listed: ${links}`;
      this.links = vethsByName(this.host);
      return;
    }
    this.links = links;
    this.linksByNetns.set(this.hostNetns, links);
    this.addresses.set(this.hostNetns, addressesOn(links));
  }

  /** All but the node's own. */
  inodes(): number[] {
    return [...this.paths.keys()].filter((inode) => inode !== this.hostNetns);
  }

  /** By which this process can enter the netns. */
  pathOf(inode: number): string | undefined {
    return this.paths.get(inode)?.find((path) => this.host.inodeAt(path) === inode);
  }

  private async visit(inode: number): Promise<string | undefined> {
    for (const path of this.paths.get(inode) ?? []) {
      if (this.host.inodeAt(path) !== inode) continue;
      const links = await this.host.linksIn(path).catch(messageOf);
      // A path that went meanwhile is no failure: try the next.
      if (this.host.inodeAt(path) !== inode) continue;
      if (typeof links === "string") {
        const problem = `netns net:[${inode}] cannot be entered: ${links}`;
        if (!this.addresses.has(inode)) this.problem ??= problem;
        return problem;
      }
      this.linksByNetns.set(inode, links);
      this.addresses.set(inode, addressesOn(links));
      const leadsHere = (link: Link): boolean =>
        link.leadsTo === undefined && links.some((inner) => isPair(inner, link));
      if (this.links.some(leadsHere)) {
        this.links = this.links.map((link) => (leadsHere(link) ? { ...link, leadsTo: inode } : link));
      }
      return undefined;
    }
    return undefined;
  }

  /** Learns its links, and which of the node's lead to it. Resolves to why that failed. */
  enter(inode: number): Promise<string | undefined> {
    const visit = this.visits.get(inode) ?? (inode === this.hostNetns ? Promise.resolve(undefined) : this.visit(inode));
    this.visits.set(inode, visit);
    return visit;
  }

  async enterAll(inodes: readonly number[]): Promise<void> {
    await inParallel(new Set(inodes), async (inode) => {
      await this.enter(inode);
    });
  }

  async readAddresses(inodes: readonly number[]): Promise<void> {
    await this.enterAll(inodes.filter((inode) => !this.addresses.has(inode)));
  }

  addressesOf(inode: number): readonly string[] {
    return this.addresses.get(inode) ?? [];
  }

  /** All that is known so far, of the node's own too. `later` is a second scan, which may have found more threads. */
  describe(later = this.scan, kernelSockets?: ReadonlyMap<number, string>): ObservedNetns[] {
    return [...new Set([this.hostNetns, ...this.paths.keys(), ...later.threads.keys()])].map((inode) => ({
      inode,
      paths: this.paths.get(inode)?.slice(0, MOST_PATHS) ?? [],
      pid: (this.scan.threads.get(inode) ?? later.threads.get(inode))?.[0]?.pid,
      isForeign: this.foreign.has(inode),
      addresses: this.addresses.get(inode),
      links: this.linksByNetns.get(inode),
      kernelSocket: kernelSockets?.get(inode),
    }));
  }
}
