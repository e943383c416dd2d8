// What one call sees of a simulated node.
import type { NodeIdentity, ProcessIdentity, Sandbox } from "../../../../src/core/lease.ts";
import type { Wiring } from "../../../../src/core/setup.ts";
import { ErrorCode, messageOf } from "../../../../src/core/errors.ts";
import type { Location } from "../../../../src/core/config.ts";
import type { HolderScan } from "../../../../src/host/proc/scan.ts";
import type { Cache } from "../../../../src/host/runtime/cni-cache.ts";
import type { DelContext } from "../../../../src/host/runtime/leftovers.ts";
import type { SocketReply } from "../../../../src/host/runtime/runtimes.ts";
import type { SweepHost } from "../../../../src/host/sweep-host.ts";
import type { Sweeper, SweeperOptions } from "../../../../src/host/sweeper-process.ts";
import { NO, unseen, yes, type Sign } from "../../../../src/rules/evidence.ts";
import type * as Seen from "../../../../src/rules/observations.ts";
import type { SweeperMessage } from "../../../../src/rules/sweep-request.ts";
import { serveRequest } from "../../../../src/sweep/sweeper.ts";
import { sleep } from "./clock.ts";
import { answersOn, GATEWAYS, linksOf, LOOPBACK, nodeLinksOf } from "./links.ts";
import { assertAlive, runAs, spawn, type Fate } from "./processes.ts";
import { reach, useTool } from "./tools.ts";
import { collectGarbage, HOST_NETNS, type Netns, type Program, type Tool, type World } from "./world.ts";

/** The socket of the node's runtime. It is known while that is down, as CRI-O's is. */
export const NODE_SOCKET = "/run/crio/crio.sock";

export interface Caller {
  readonly root?: string;
  /** What the caller does not share with the node. */
  readonly view?: keyof typeof VIEWS | undefined;
  readonly asker?: ProcessIdentity | undefined;
  /** Of the first sweeper that the call starts. */
  fate?: Fate | undefined;
}

const VIEWS = {
  mount: ["mounts"],
  PID: ["mounts", "processes"],
  netns: ["links"],
  container: ["mounts", "processes", "links"],
  // It shares dataDir, and the LAN.
  machine: ["mounts", "processes", "links", "boot"],
};

const CONTAINER_NETNS = 2;
const REPLY_SECONDS = 0.06;
const threadPath = (pid: number): string => `/proc/${pid}/task/${pid}/ns/net`;

export class SimulatedHost implements SweepHost {
  readonly root: string;
  private readonly world: World;
  private readonly caller: Caller;

  constructor(world: World, caller: Caller) {
    this.root = caller.root ?? "/";
    this.world = world;
    this.caller = caller;
  }

  private use(...tools: Tool[]): Promise<void> {
    return useTool(this.world, tools);
  }

  private lacks(part: string): boolean {
    return this.caller.view !== undefined && VIEWS[this.caller.view].includes(part);
  }

  private problemOf(tool: Tool): Promise<string | undefined> {
    return this.use(tool).then(() => undefined, messageOf);
  }

  private seesMounts(): boolean {
    return !this.lacks("mounts");
  }

  private programs(): Program[] {
    return this.lacks("processes") ? [] : [...this.world.programs];
  }

  private mountedAt(path: string): Netns | undefined {
    return this.seesMounts() ? [...this.world.namespaces].find((netns) => netns.path === path) : undefined;
  }

  private holders(): (Seen.NetnsHolder & { netns: Netns })[] {
    if (this.lacks("processes")) return [];
    // Not every mount can be found from another mount namespace. Here it is those that nothing else tells of.
    const findable = [...this.world.namespaces].filter(({ nic }) => nic !== undefined || this.seesMounts());
    return findable.flatMap((netns) => {
      const { inode, ctime, path, holder } = netns;
      const held = (
        kind: Seen.NetnsHolder["kind"],
        at: string,
        isOwn: boolean,
      ): Seen.NetnsHolder & { netns: Netns } => ({
        netns,
        kind,
        inode,
        description: `a ${kind}`,
        isOwn,
        access: { path: at, ctime },
      });
      return [
        ...(path === undefined
          ? []
          : [held("mount", this.seesMounts() ? path : `/proc/1/root${path}`, this.seesMounts())]),
        ...(holder === "descriptor" ? [held("descriptor", `/proc/1/fd/${ctime}`, false)] : []),
      ];
    });
  }

  private behind(path: string): Netns | undefined {
    if (!path.startsWith("/proc/")) return this.mountedAt(path);
    return (
      this.programs().find(({ pid }) => threadPath(pid) === path)?.netns ??
      this.holders().find(({ access }) => access?.path === path)?.netns
    );
  }

  private async enter(path: string): Promise<Netns> {
    await this.use("nsenter", "ip");
    const netns = this.behind(path);
    if (!netns) throw new Error(`nsenter failed: cannot open ${path}`);
    return netns;
  }

  startSweeper({ input, onStart, log }: SweeperOptions): Sweeper {
    const process = spawn(this.world, this.caller.fate);
    this.caller.fate = undefined;
    onStart(process.pid);
    const send = (message: SweeperMessage): void => {
      if (process.isKilled) return;
      if (message.log === undefined) sweeper.result = message;
      else log(message.log);
    };
    const work = runAs(process, () => reach("start").then(() => serveRequest(this, structuredClone(input), send)));
    const onEnd = (): void =>
      void (sweeper.result ??= { error: { code: ErrorCode.tryAgain, message: "it was killed" } });
    const sweeper: Sweeper = { result: undefined, ended: work.then(onEnd, onEnd) };
    return sweeper;
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  identity(): NodeIdentity {
    const init = this.lacks("processes") ? "2-2" : "1-1";
    return {
      boot: this.lacks("boot") ? "elsewhere" : `boot-${this.world.boot}`,
      init,
      hostNetns: String(this.hostNetns()),
    };
  }

  awake(): number {
    return this.world.uptime - this.world.asleep;
  }

  uptime(): number {
    return this.world.uptime;
  }

  sleep(seconds: number): Promise<void> {
    return sleep(seconds);
  }

  findAsker(): ProcessIdentity | undefined {
    const { asker } = this.caller;
    return asker && { pid: asker.pid, start: asker.start, executable: asker.executable };
  }

  place(): Seen.Place {
    const isContainer = this.caller.view === "container";
    return { problem: undefined, isContainer, startedAt: isContainer ? Number.MAX_VALUE : 0 };
  }

  identifySandbox(path: string): Sandbox {
    const netns = this.mountedAt(path);
    if (netns) return { kind: "mount", path, inode: netns.inode, ctime: netns.ctime };
    return { kind: path === "/dev/null" ? "vm" : path === "/etc/passwd" ? "file" : "missing", path };
  }

  identifyForAdd(path: string, isCri: boolean): Sandbox {
    const sandbox = this.identifySandbox(path);
    return sandbox.kind === "missing" && !isCri ? { kind: "vm", path } : sandbox;
  }

  isPresent(sandbox: Sandbox): Sign {
    const netns = this.mountedAt(sandbox.path);
    if (sandbox.kind === "missing" && netns) return unseen("there is a netns that its ADD could not see");
    const isSame = sandbox.kind === "mount" && netns?.inode === sandbox.inode && netns.ctime === sandbox.ctime;
    return isSame || sandbox.kind === "file" ? yes("it is at its path") : NO;
  }

  async scanProcesses(): Promise<Seen.ProcessScan> {
    const problem = await this.problemOf("proc");
    const threads = new Map<number, Seen.Thread[]>();
    const processes = (problem === undefined ? this.programs() : []).map((program): Seen.Process => {
      const { pid, start, executable, parent, cgroup, plugin, shimId, netns, isOtherUser = false } = program;
      const inode = netns?.inode ?? HOST_NETNS;
      threads.set(inode, [...(threads.get(inode) ?? []), { pid, tid: pid, isOwnUser: !isOtherUser }]);
      const isOfNode = !isOtherUser && inode === this.hostNetns();
      return { pid, start, executable, parent, cgroup, isOfNode, ...(isOtherUser ? {} : { plugin, shimId }) };
    });
    return { processes, threads, problem, wordsProblem: undefined };
  }

  async findNetnsHolders(): Promise<HolderScan> {
    const problem = await this.problemOf("proc");
    const found = problem === undefined ? this.holders() : [];
    return { holders: found.map((holder) => ({ ...holder, netns: undefined })), problem };
  }

  async addressesSeenBy(threads: ReadonlyMap<number, Seen.Thread>): Promise<Map<number, readonly string[]>> {
    if ((await this.problemOf("proc")) !== undefined) return new Map();
    return new Map(
      Array.from(threads, ([inode, { pid }]) => [inode, [...(this.behind(threadPath(pid))?.nic?.addresses ?? [])]]),
    );
  }

  inodeAt(netnsPath: string): number | undefined {
    return this.behind(netnsPath)?.inode;
  }

  hostNetns(): number {
    return this.lacks("links") ? CONTAINER_NETNS : HOST_NETNS;
  }

  isNodeAddress(address: string): boolean {
    return GATEWAYS.some((cidr) => cidr.startsWith(`${address}/`));
  }

  private links(): Seen.Link[] {
    return this.lacks("links") ? [LOOPBACK] : nodeLinksOf(this.world, this.seesMounts());
  }

  async nodeLinks(): Promise<Seen.Link[]> {
    await this.use("ip");
    return this.links();
  }

  nodeLinkNames(): ReadonlySet<string> {
    if (this.lacks("links")) return new Set();
    return new Set(Array.from(this.world.namespaces, ({ nic }) => nic?.hostEnd?.name ?? "lo"));
  }

  async linksIn(netnsPath: string): Promise<Seen.Link[]> {
    return linksOf(this.world, await this.enter(netnsPath));
  }

  async kernelSocketIn(netnsPath: string): Promise<string> {
    return String((await this.enter(netnsPath)).ctime);
  }

  async askLink({ device = "" }: Wiring, addresses: readonly string[]): Promise<Seen.LinkReply> {
    if (this.lacks("links") && !this.lacks("boot")) return { macs: new Map() };
    const problem = (await this.problemOf("ip")) ?? (await this.problemOf("probe"));
    if (problem === undefined) await sleep(REPLY_SECONDS);
    return problem === undefined
      ? { macs: answersOn(this.world, device, addresses) }
      : { problem, outcome: this.world.brokenTools.get("probe") === "cannot" ? "impossible" : "failed" };
  }

  hasNeighbour(): boolean {
    return true;
  }

  readCache({ name }: Location): Cache {
    if (this.world.brokenTools.has("cache")) throw new RangeError("a fault that nothing expects");
    const entries = name === "pods" && !this.lacks("boot") ? [...this.world.cache.values()] : [];
    const chainedDels = new Map(entries.map((entry) => [entry.file, entry.chainedDels]));
    return { entries, chainedDels, problems: new Map() };
  }

  cachedOwnersOf(location: Location, wanted: readonly string[]): Seen.CachedSandbox[] {
    return this.readCache(location).entries.filter(({ addresses }) => addresses.some((each) => wanted.includes(each)));
  }

  criSocketsOf(pid: number): string[] {
    return this.programs().flatMap((program) => (program.pid === pid ? (program.socket ?? []) : []));
  }

  usualCriSockets(): string[] {
    return [NODE_SOCKET];
  }

  async askSocket(socket: string): Promise<SocketReply> {
    // A socket that a pod has in its own mounts cannot be reached by that name.
    const server = this.programs().find((program) => program.socket === socket && !program.netns);
    if (!server) return { kind: "silent", problem: "no answer", runningSince: 0 };
    const { listed, runningSince } = server;
    if (!listed) return { kind: "other", problem: "it does not serve CRI v1", runningSince };
    const ids = new Set(listed);
    await reach("listed");
    return { kind: "list", ids, runningSince };
  }

  async unmountNamespaces(namespaces: readonly Sandbox[]): Promise<void> {
    if (namespaces.length > 0) await this.use("umount");
    for (const sandbox of namespaces) {
      const netns = this.mountedAt(sandbox.path);
      if (netns && this.isPresent(sandbox).seen === "yes") netns.path = undefined;
    }
    collectGarbage(this.world);
  }

  async deleteLink({ index }: Seen.Link, netnsPath?: string): Promise<void> {
    await this.use("ip");
    const netns =
      netnsPath === undefined
        ? [...this.world.namespaces].find(({ nic }) => nic?.hostEnd?.index === index)
        : await this.enter(netnsPath);
    if (!netns?.nic) throw new Error(`ip failed: cannot find device ${index}`);
    netns.nic = undefined;
  }

  async deleteAddress(cidr: string, _link: Seen.Link, netnsPath: string): Promise<void> {
    const { nic } = await this.enter(netnsPath);
    if (nic) nic.addresses = nic.addresses.filter((address) => !cidr.startsWith(`${address}/`));
  }

  forgetNeighbours(_addresses: readonly string[], seconds?: number): Promise<void> {
    return useTool(this.world, ["ip"], seconds);
  }

  removeAbandonedProbes(): Promise<void> {
    return Promise.resolve();
  }

  async runChainedDel(_del: Seen.ChainedDel, { owner, onStart }: DelContext): Promise<void> {
    await this.use("portmap");
    // The plugin gets its input only after this.
    onStart(0);
    this.world.hostPorts.delete(owner.containerId);
  }

  async findHostPorts(): Promise<Seen.HostPortRule[]> {
    await this.use("iptables");
    const rules = this.lacks("links") ? [] : [...this.world.hostPorts];
    return rules.flatMap(([text, addresses]) => addresses.map((address) => ({ address, text, environment: {} })));
  }

  async deleteHostPort({ text: id, address }: Seen.HostPortRule, onStart: (pid: number) => void): Promise<void> {
    await this.use("portmap");
    onStart(0);
    const { hostPorts } = this.world;
    hostPorts.set(id, hostPorts.get(id)?.filter((other) => other !== address) ?? []);
  }

  removeCacheEntry(entry: Seen.CachedSandbox): void {
    assertAlive();
    if (this.world.cache.get(entry.containerId) === entry) this.world.cache.delete(entry.containerId);
  }

  removeLoopbackEntry(): void {
    // The simulated runtime makes none.
  }

  removeFlannelConfig(): void {
    // The simulated node runs no flannel.
  }
}
