// A node in memory, behind the real allocator and the real store. host-local is the real one too.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { partPath } from "../../testbed/parts.js";
import { simulatedHost } from "./simulated-host.js";

export class SimulatedNode {
  /** Its runtime makes the ADDs, its clock can be moved, and a call can be made in the middle of another. */
  isSimulated = true;
  sandboxes = new Set();
  cache = new Map();
  listed = [];
  uptime = 100;
  boots = 0;
  nextPid = 10;
  nextLink = 10;
  clock = 1e12;

  /** `runPlugin` is the plugin's entry, or a broken copy of it. */
  constructor(runPlugin) {
    this.runPlugin = runPlugin;
    this.dataDir = fs.mkdtempSync(path.join(fs.existsSync("/dev/shm") ? "/dev/shm" : os.tmpdir(), "host-local-gc-"));
    this.startRuntime();
  }

  close() {
    fs.rmSync(this.dataDir, { recursive: true });
  }

  newProcess(executable, extra) {
    this.uptime += 0.05;
    return {
      pid: this.nextPid++,
      start: Math.round(this.uptime * 100),
      executable,
      labels: "",
      plugin: undefined,
      ...extra,
    };
  }

  create(sandbox) {
    if (sandbox.kind === "vm") return Object.assign(sandbox, { netns: "/dev/null" });
    // Like the kernel, take the lowest free inode number.
    let inode = 1000;
    while ([...this.sandboxes].some((other) => other.inode === inode)) inode++;
    const veth = sandbox.isWired ? { name: `veth${this.nextLink}`, index: this.nextLink++ } : undefined;
    Object.assign(sandbox, {
      netns: `/run/netns/${sandbox.name}`,
      inode,
      world: { ctime: ++this.clock, isMounted: true, veth },
    });
    this.sandboxes.add(sandbox);
  }

  async call(command, sandbox, { config, env, maker, isBlind, meanwhile }) {
    this.uptime += 0.05;
    const input = JSON.stringify({ ...config, ipam: { ...config.ipam, dataDir: this.dataDir, lockTimeout: 0 } });
    if (maker === "host-local") {
      return spawnSync(partPath("plugins", "usr/lib/cni/host-local"), { env, input, encoding: "utf8" });
    }
    const host = simulatedHost(this, { isBlind, meanwhile, asker: sandbox?.kind === "cri" ? this.runtime : undefined });
    const { exitCode, stdout } = await this.runPlugin({ env, readStdin: () => input, host, log: () => {} });
    return { status: exitCode, stdout };
  }

  startPlugin(sandbox) {
    sandbox.world.plugin = this.newProcess("/opt/cni/bin/bridge", {
      plugin: { command: "ADD", containerId: sandbox.id },
    });
  }

  finishChain(sandbox) {
    const { id, address, netns, kind, name, world } = sandbox;
    Object.assign(world, { plugin: undefined, address: world.veth && address });
    if (!sandbox.isCached) return;
    const pod = { namespace: "default", name, uid: name };
    const hostInterfaces = world.veth ? ["cni0", world.veth.name] : [];
    this.cache.set(id, {
      containerId: id,
      ifname: "eth0",
      addresses: [address],
      netnsPath: netns,
      hostInterfaces,
      pod,
      isCri: kind === "cri",
      modified: ++this.clock,
    });
  }

  startProcess({ world, showsId, id }) {
    world.process = this.newProcess("/pause", { labels: showsId ? `0::/kubepods/${id}` : "" });
  }

  stopProcess({ world }) {
    world.process = undefined;
  }

  deletePath({ world }, holder) {
    Object.assign(world, { isMounted: false, holder });
  }

  destroy(sandbox) {
    this.sandboxes.delete(sandbox);
  }

  forgetCache({ id }) {
    this.cache.delete(id);
  }

  setListed(ids) {
    this.listed = ids;
  }

  startRuntime() {
    this.runtime = this.newProcess("/usr/bin/containerd");
    this.runtimeSince = ++this.clock;
  }

  stopRuntime() {
    this.runtime = undefined;
  }

  passTime(seconds) {
    this.uptime += seconds;
  }

  reboot() {
    this.sandboxes.clear();
    this.boots++;
    this.uptime = 10;
    this.startRuntime();
  }

  deleteStore(extent) {
    const folder = `${this.dataDir}/pods`;
    const targets = { files: Object.keys(this.leases()).map((address) => `${folder}/${address}`), directory: [folder] };
    for (const target of targets[extent] ?? [folder, `${this.dataDir}/.host-local-gc`]) {
      fs.rmSync(target, { recursive: true, force: true });
    }
    if (extent === "everything") this.cache.clear();
  }

  leases() {
    const folder = `${this.dataDir}/pods`;
    const addresses = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => net.isIP(name)) : [];
    return Object.fromEntries(addresses.map((address) => [address, fs.readFileSync(`${folder}/${address}`, "utf8")]));
  }

  /** Whether a fence has touched it. */
  isIntact(sandbox) {
    const { world, isWired, holder } = sandbox;
    return (
      this.sandboxes.has(sandbox) && (world.isMounted || holder !== undefined) && (!isWired || world.veth !== undefined)
    );
  }
}
