// A node in memory, behind the real allocator and the real store.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { wiringOf } from "../../../../src/core/setup.ts";
import { addressSetsOf, configOf, PLAIN_SETUP } from "../setup.js";
import { imitateHostLocal, leasesIn } from "./host-local.js";
import { NODE_SOCKET } from "./host.ts";
import { loadPlugin } from "./plugin-copy.js";
import { collectGarbage } from "./world.ts";

const SECOND_SOCKET = "/run/containerd/containerd.sock";

const DAMAGES = {
  "a file in its place": (home) => fs.writeFileSync(home, ""),
  "a folder in the records' place": (home) => fs.mkdirSync(`${home}/records`, { recursive: true }),
};

export class SimulatedNode {
  /** Its runtime makes the ADDs, its clock can be moved, and a sweep can stop in the middle. */
  isSimulated = true;
  world = {
    boot: 0,
    uptime: 100,
    asleep: 0,
    plugins: new Map(),
    nextPid: 1e6,
    namespaces: new Set(),
    programs: new Set(),
    cache: new Map(),
    hostPorts: new Map(),
    brokenTools: new Map(),
    frozenPaths: new Map(),
    hasProxyArp: false,
    lanHosts: new Set(),
  };
  nextNumber = 10;
  wallClock = 1e12;

  /** `plugin` is from `loadPlugin`. */
  constructor(plugin, setup = PLAIN_SETUP) {
    Object.assign(this, { plugin, setup, wiring: wiringOf(configOf(setup)) });
    this.dataDir = fs.mkdtempSync(path.join(fs.existsSync("/dev/shm") ? "/dev/shm" : os.tmpdir(), "host-local-gc-"));
    this.folder = `${this.dataDir}/pods`;
    this.home = `${this.dataDir}/.host-local-gc`;
    this.startRuntime();
  }

  async close() {
    await this.plugin?.killAll(this.world);
    fs.rmSync(this.dataDir, { recursive: true });
  }

  #start(executable, traits) {
    this.world.uptime += 0.05;
    const identity = { pid: this.nextNumber++, start: Math.round(this.world.uptime * 100), executable };
    const program = { ...identity, parent: 1, cgroup: "", runningSince: ++this.wallClock, ...traits };
    this.world.programs.add(program);
    return program;
  }

  #kill(...programs) {
    for (const program of programs) this.world.programs.delete(program);
    collectGarbage(this.world);
  }

  /** Like the kernel, it takes the lowest free inode number. */
  #unshare(traits, spared = []) {
    const taken = new Set(Array.from(this.world.namespaces, ({ inode }) => inode));
    let inode = 1000;
    while (taken.has(inode) || spared.includes(inode)) inode++;
    const netns = { inode, ctime: ++this.wallClock, ...traits };
    this.world.namespaces.add(netns);
    return netns;
  }

  #nic(kind, traits) {
    const index = this.nextNumber++;
    const hostEnd = kind === "veth" && !traits.outer ? { name: `veth${index}`, index } : undefined;
    return { kind, mac: `mac${index}`, hostEnd, addresses: [], answersFor: [], routed: [], ...traits };
  }

  #podNic() {
    const { wiring } = this.setup;
    if (wiring === "macvlan") return this.#nic("macvlan", { device: "uplink0" });
    return this.#nic("veth", { device: wiring === "ptp" ? undefined : "cni0" });
  }

  create(sandbox) {
    if (sandbox.kind === "vm") return Object.assign(sandbox, { netns: "/dev/null", running: {} });
    const netns = `/run/netns/${sandbox.name}`;
    const space = this.#unshare({ path: netns, nic: sandbox.isWired ? this.#podNic() : undefined });
    Object.assign(sandbox, { netns, inode: space.inode, space, running: {} });
  }

  #inputOf(config) {
    return JSON.stringify({ ...config, ipam: { ...config.ipam, dataDir: this.dataDir, lockTimeout: 100 } });
  }

  async call(command, sandbox, { config, env, maker, view, fate }) {
    this.world.uptime += 0.05;
    if (maker === "host-local") {
      // It waits for its lock.
      if (this.world.flock) await this.finishSweeps();
      return imitateHostLocal(this.folder, addressSetsOf(this.setup), env);
    }
    const asker = sandbox?.kind === "cri" ? this.runtime : undefined;
    const plugin =
      sandbox && !view && this.#start("/opt/cni/bin/bridge", { plugin: { command, containerId: sandbox.id } });
    return this.plugin
      .call(this.world, { view, fate, asker }, env, this.#inputOf(config))
      .finally(() => this.#kill(plugin));
  }

  hasPausedSweep() {
    return this.plugin.hasPausedSweeper(this.world);
  }

  isSweeping() {
    return this.world.plugins.size > 0;
  }

  async finishSweeps() {
    if (this.isSweeping()) await this.plugin.finishAll(this.world);
  }

  async verdicts(config) {
    const leases = await this.plugin.list(this.world, this.#inputOf(config));
    return leases.map(({ address, verdict }) => ({ address, ...verdict }));
  }

  release(config, address, { mustGo = false } = {}) {
    return this.plugin.release(this.world, this.#inputOf(config), address, mustGo);
  }

  touch(address) {
    fs.writeFileSync(`${this.folder}/${address}`, "");
  }

  deleteVeth({ space }) {
    space.nic = undefined;
  }

  startPlugin({ id, running }) {
    running.plugin = this.#start("/opt/cni/bin/bridge", { plugin: { command: "ADD", containerId: id } });
  }

  finishChain({
    id,
    addresses,
    netns,
    kind,
    name,
    podName,
    space: { nic },
    running,
    isCached,
    hasHostPort,
    isPortOfRuntime,
    vethName,
  }) {
    this.#kill(running.plugin);
    if (nic) Object.assign(nic, { addresses, answersFor: addresses, routed: nic.device ? [] : addresses });
    // Calico makes its veth after the IPAM has answered.
    if (nic && vethName) nic.hostEnd.name = vethName;
    if (hasHostPort) this.world.hostPorts.set(id, addresses);
    if (!isCached) return;
    this.world.cache.set(id, {
      file: id,
      containerId: id,
      ifname: "eth0",
      addresses,
      netnsPath: netns,
      hostInterfaces: nic?.hostEnd ? [nic.device ?? [], nic.hostEnd.name].flat() : [],
      mac: nic?.mac,
      pod: { namespace: "default", name: podName, uid: name },
      isCri: kind === "cri",
      modified: ++this.wallClock,
      wiring: this.wiring,
      chainedDels: hasHostPort && !isPortOfRuntime ? [{ type: "portmap", config: "" }] : [],
    });
  }

  deleteHostPort({ id }) {
    this.world.hostPorts.delete(id);
  }

  hasHostPort({ id }, address) {
    return this.world.hostPorts.get(id)?.includes(address) ?? false;
  }

  startProcess({ space, idShownBy, id, running, stack }) {
    if (idShownBy === "shim") running.shim = this.#start("/usr/bin/shim", { shimId: id });
    const cgroup = idShownBy === "cgroup" ? `0::/kubepods/${id}` : "";
    running.process = this.#start("/pause", { netns: space, cgroup, parent: running.shim?.pid ?? 1 });
    if (stack === "own") space.nic.addresses = [];
  }

  stopProcess({ space, running, stack, leavesShim }) {
    if (stack === "own" && space.nic) space.nic.answersFor = [];
    this.#kill(running.process, leavesShim ? undefined : running.shim);
  }

  /** Takes these addresses off its interface. */
  dropAddresses({ space: { nic } }, dropped) {
    for (const list of ["addresses", "answersFor", "routed"]) {
      nic[list] = nic[list].filter((address) => !dropped.includes(address));
    }
  }

  deletePath({ space }, holder) {
    Object.assign(space, { path: undefined, holder: holder === "process" ? undefined : holder });
  }

  destroy({ space, running, leavesShim }) {
    this.world.namespaces.delete(space);
    this.#kill(running.plugin, running.process, leavesShim ? undefined : running.shim);
  }

  /** The rest of a runtime's DEL. */
  forgetCache({ id, running }) {
    this.world.cache.delete(id);
    this.world.hostPorts.delete(id);
    this.#kill(running.shim);
  }

  setListed(ids) {
    if (this.runtime) this.runtime.listed = ids;
  }

  startRuntime() {
    this.runtime = this.#start("/usr/bin/crio", { socket: NODE_SOCKET, listed: [] });
  }

  stopRuntime() {
    this.#kill(this.runtime);
    this.runtime = undefined;
  }

  passTime(seconds) {
    this.world.uptime += seconds;
  }

  suspend(seconds) {
    this.world.uptime += seconds;
    this.world.asleep += seconds;
  }

  async reboot() {
    await this.plugin.killAll(this.world);
    for (const part of ["namespaces", "programs", "hostPorts"]) this.world[part].clear();
    Object.assign(this.world, { boot: this.world.boot + 1, uptime: 10, asleep: 0 });
    this.startRuntime();
  }

  deleteStore(extent) {
    const { folder, home } = this;
    const targets = { files: Object.keys(this.leases()).map((address) => `${folder}/${address}`), directory: [folder] };
    for (const target of targets[extent] ?? [folder, home]) fs.rmSync(target, { recursive: true, force: true });
    if (extent === "everything") this.world.cache.clear();
  }

  /** Each of these loses the records, and leaves a store that can be used. */
  corruptRecords(how) {
    const home = `${this.home}/pods`;
    if (how === "links") fs.rmSync(`${home}/links`, { recursive: true, force: true });
    else if (how === "folder") fs.rmSync(home, { recursive: true, force: true });
    else if (fs.existsSync(`${home}/records`)) {
      fs.writeFileSync(`${home}/records`, fs.readFileSync(`${home}/records`, "utf8").replaceAll('"', "'"));
    }
  }

  damageSideStore(how) {
    if (how === "read-only") return this.world.frozenPaths.set(this.home, "EROFS");
    fs.rmSync(this.home, { recursive: true, force: true });
    fs.mkdirSync(this.home);
    DAMAGES[how](`${this.home}/pods`);
  }

  repairSideStore(how) {
    if (how === "read-only") this.world.frozenPaths.delete(this.home);
    else fs.rmSync(this.home, { recursive: true });
  }

  /** As `chattr +i` does. */
  setImmutable(address, isImmutable) {
    if (isImmutable) this.world.frozenPaths.set(`${this.folder}/${address}`, "EPERM");
    else this.world.frozenPaths.delete(`${this.folder}/${address}`);
  }

  /** A veth on the bridge whose far end is outside the node, as a node container's uplink is. */
  addUplinkVeth() {
    this.#unshare({ holder: "socket", nic: this.#nic("veth", { device: "cni0" }) });
  }

  /** `addresses` and `id` are the network's and a sandbox's, which it has no right to. */
  addBystander(kind, { addresses, id, sparedInodes }) {
    const isBystander = true;
    const user = { isBystander, isOtherUser: true };
    const mounted = (nic) => this.#unshare({ isBystander, path: `/run/netns/other${this.nextNumber++}`, nic });
    const carrying = { addresses, answersFor: addresses };
    const runtime = (traits) => this.#start("/usr/bin/containerd", { isBystander, listed: [], ...traits });
    const kinds = {
      "user's process": () => {
        const shim = this.#start("/bin/sh", { ...user, shimId: id, plugin: { command: "ADD", containerId: id } });
        this.#start("/bin/sleep", { ...user, parent: shim.pid });
      },
      "user's netns": () =>
        this.#start("/bin/sh", {
          ...user,
          netns: this.#unshare({ isBystander, nic: this.#nic("tun", carrying) }, sparedInodes),
        }),
      "user's empty netns": () =>
        this.#start("/bin/sh", { ...user, netns: this.#unshare({ isBystander }, sparedInodes) }),
      "unconnected netns": () => mounted(this.#nic("dummy", carrying)),
      "second bridge": () => mounted(this.#nic("veth", { ...carrying, device: "cni1" })),
      "second master": () => mounted(this.#nic("macvlan", { ...carrying, device: "uplink1" })),
      "nested cluster": () => mounted(this.#nic("veth", { ...carrying, outer: mounted(undefined) })),
      "Docker's containerd": () => runtime({ socket: "/run/docker/containerd.sock", listed: undefined }),
      "second runtime": () => runtime({ socket: SECOND_SOCKET }),
      "user's runtime": () => runtime({ ...user, socket: "/run/user/1000/containerd.sock", listed: [id] }),
      "runtime in a pod": () =>
        runtime({ netns: mounted(undefined), socket: "/run/pod/containerd.sock", listed: [id] }),
    };
    kinds[kind]();
  }

  hasSecondRuntime() {
    return [...this.world.programs].some(({ socket }) => socket === SECOND_SOCKET);
  }

  hasBystanderAt(inode) {
    return [...this.world.namespaces].some((netns) => netns.isBystander && netns.inode === inode);
  }

  removeBystanders() {
    for (const set of [this.world.namespaces, this.world.programs]) {
      for (const each of set) if (each.isBystander) set.delete(each);
    }
  }

  leases() {
    return leasesIn(this.folder);
  }

  hasCacheEntry({ id }) {
    return this.world.cache.has(id);
  }

  /** Whether no fence has touched it. */
  isIntact({ space, isWired, holder }) {
    return (
      this.world.namespaces.has(space) &&
      (space.path !== undefined || holder !== undefined) &&
      (!isWired || space.nic !== undefined)
    );
  }
}

/** Resolves to a function from a setup to a new node. `edits` make the plugin a mutant. */
export async function simulatedNodes(edits) {
  const plugin = await loadPlugin(edits);
  return (setup) => new SimulatedNode(plugin, setup);
}
