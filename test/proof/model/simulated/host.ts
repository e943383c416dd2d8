// What one call sees of a simulated node.
import type { NodeIdentity, ProcessIdentity, Sandbox } from "../../../../src/core/lease.ts";
import type { Wiring } from "../../../../src/core/setup.ts";
import { messageOf } from "../../../../src/core/errors.ts";
import type { Host } from "../../../../src/host/host.ts";
import type { HolderScan } from "../../../../src/host/proc/scan.ts";
import type { Cache } from "../../../../src/host/runtime/cni-cache.ts";
import type { DelContext } from "../../../../src/host/runtime/leftovers.ts";
import type { SocketReply } from "../../../../src/host/runtime/runtimes.ts";
import { NEVER_OVER, type IsOver } from "../../../../src/host/tools.ts";
import { NO, unseen, yes, type Sign } from "../../../../src/rules/evidence.ts";
import type * as Seen from "../../../../src/rules/observations.ts";
import { sleep } from "./clock.ts";
import { answersOn, GATEWAYS, linksOf, LOOPBACK, nodeLinksOf } from "./links.ts";
import { useTool } from "./tools.ts";
import { collectGarbage, HOST_NETNS, type Netns, type Program, type Tool, type World } from "./world.ts";

/** The socket of the node's runtime. It is known while that is down, as CRI-O's is. */
export const NODE_SOCKET = "/run/crio/crio.sock";

export interface Caller {
  readonly root?: string;
  /** What the caller does not share with the node. Another PID namespace comes with another mount namespace. */
  readonly view?: "mount" | "PID" | "netns" | undefined;
  readonly asker?: ProcessIdentity | undefined;
  /** Things that happen in the middle of the call, each once: when it has its runtime's answer, or is about to free. */
  readonly interludes?: Partial<Record<"listed" | "freeing", (() => Promise<void>) | undefined>>;
}

const CONTAINER_NETNS = 2;
const REPLY_SECONDS = 0.06;
const threadPath = (pid: number): string => `/proc/${pid}/task/${pid}/ns/net`;

export class SimulatedHost implements Host {
  readonly root: string;
  readonly isOver: IsOver;
  private readonly world: World;
  private readonly caller: Caller;

  constructor(world: World, caller: Caller, isOver = NEVER_OVER) {
    this.root = caller.root ?? "/";
    this.world = world;
    this.caller = caller;
    this.isOver = isOver;
  }

  private use(...tools: Tool[]): Promise<void> {
    return useTool(this.world, tools, this.isOver);
  }

  private problemOf(tool: Tool): Promise<string | undefined> {
    return this.use(tool).then(() => undefined, messageOf);
  }

  private async pauseAt(moment: "listed" | "freeing"): Promise<void> {
    const { interludes = {} } = this.caller;
    const interlude = interludes[moment];
    interludes[moment] = undefined;
    // The plugin would take a failed assertion for a failed tool.
    await interlude?.().catch((error: unknown) => (this.world.failure = error));
  }

  private seesMounts(): boolean {
    return this.caller.view !== "mount" && this.caller.view !== "PID";
  }

  private programs(): Program[] {
    return this.caller.view === "PID" ? [] : [...this.world.programs];
  }

  private mountedAt(path: string): Netns | undefined {
    return this.seesMounts() ? [...this.world.namespaces].find((netns) => netns.path === path) : undefined;
  }

  private holders(): (Seen.NetnsHolder & { netns: Netns })[] {
    if (this.caller.view === "PID") return [];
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

  limitedBy(isOver: IsOver): Host {
    return new SimulatedHost(this.world, this.caller, isOver);
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  identity(): NodeIdentity {
    const init = this.caller.view === "PID" ? "2-2" : "1-1";
    return { boot: `boot-${this.world.boot}`, init, hostNetns: String(this.hostNetns()) };
  }

  netnsOfInit(): string {
    return String(HOST_NETNS);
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

  vantageProblem(): undefined {
    return undefined;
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
    return { holders: problem === undefined ? this.holders() : [], problem };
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
    return this.caller.view === "netns" ? CONTAINER_NETNS : HOST_NETNS;
  }

  isNodeAddress(address: string): boolean {
    return GATEWAYS.some((cidr) => cidr.startsWith(`${address}/`));
  }

  private links(): Seen.Link[] {
    return this.caller.view === "netns" ? [LOOPBACK] : nodeLinksOf(this.world, this.seesMounts());
  }

  async nodeLinks(): Promise<Seen.Link[]> {
    await this.use("ip");
    return this.links();
  }

  nodeLinkNames(): ReadonlySet<string> {
    if (this.caller.view === "netns") return new Set();
    return new Set(Array.from(this.world.namespaces, ({ nic }) => nic?.hostEnd?.name ?? "lo"));
  }

  async linksIn(netnsPath: string): Promise<Seen.Link[]> {
    return linksOf(this.world, await this.enter(netnsPath));
  }

  async kernelSocketIn(netnsPath: string): Promise<string> {
    return String((await this.enter(netnsPath)).ctime);
  }

  async askLink({ device = "" }: Wiring, addresses: readonly string[]): Promise<Seen.LinkReply> {
    if (this.caller.view === "netns") return { macs: new Map() };
    const problem = (await this.problemOf("ip")) ?? (await this.problemOf("probe"));
    if (problem === undefined) await sleep(REPLY_SECONDS);
    return problem === undefined
      ? { macs: answersOn(this.world, device, addresses) }
      : { problem, isImpossible: false };
  }

  hasNeighbour(): boolean {
    return true;
  }

  readCache(): Cache {
    if (this.world.brokenTools.has("cache")) throw new RangeError("a fault that nothing expects");
    return { entries: [...this.world.cache.values()], problems: new Map() };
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
    if (!server || this.isOver()) return { kind: "silent", problem: "no answer", runningSince: 0 };
    const { listed, runningSince } = server;
    if (!listed) return { kind: "other", problem: "it does not serve CRI v1", runningSince };
    const ids = new Set(listed);
    await this.pauseAt("listed");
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

  async deleteLink(name: string, netnsPath?: string): Promise<void> {
    await this.use("ip");
    const netns =
      netnsPath === undefined
        ? [...this.world.namespaces].find(({ nic }) => nic?.hostEnd?.name === name)
        : await this.enter(netnsPath);
    if (!netns?.nic) throw new Error(`ip failed: cannot find device ${name}`);
    netns.nic = undefined;
  }

  async deleteAddress(cidr: string, _name: string, netnsPath: string): Promise<void> {
    const { nic } = await this.enter(netnsPath);
    if (nic) nic.addresses = nic.addresses.filter((address) => !cidr.startsWith(`${address}/`));
  }

  async forgetNeighbours(): Promise<void> {
    await this.use("ip");
    await this.pauseAt("freeing");
  }

  async runChainedDel(_del: Seen.ChainedDel, { owner }: DelContext): Promise<void> {
    await this.use("portmap");
    this.world.hostPorts.delete(owner.containerId);
  }

  removeCacheEntry(entry: Seen.CacheEntry): void {
    if (this.world.cache.get(entry.containerId) === entry) this.world.cache.delete(entry.containerId);
  }

  removeFlannelConfig(): void {
    // The simulated node runs no flannel.
  }
}
