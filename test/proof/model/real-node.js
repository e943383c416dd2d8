// The same steps on real namespaces, through the executable.
import fs from "node:fs";
import { PLUGIN_FOLDER } from "../../testbed/disk.js";
import { CACHE_FOLDER, HIDING, inodeOf, startProcessIn, TestNetwork } from "../../testbed/network.js";
import { TestNode, until } from "../../testbed/node.js";
import { LISTED_FILE, STAND_IN_SOCKET, startStandInRuntime } from "../../testbed/stand-in-runtime.js";

const HOLDERS = {
  descriptor: (netns) => ["sh", ["-c", 'exec 9<"$0"; touch /run/held; exec sleep infinity', netns]],
  socket: (netns) => [
    "nsenter",
    [
      `--net=${netns}`,
      "bash",
      "-c",
      'exec 9<>/dev/udp/10.1.0.1/9; exec nsenter --net=/proc/1/ns/net sh -c "touch /run/held; exec sleep infinity"',
    ],
  ],
};

const REMEDIES = {
  files: "rm -f /var/lib/cni/networks/pods/10.*",
  directory: "rm -rf /var/lib/cni/networks/pods",
  store: "rm -rf /var/lib/cni/networks",
  everything: "rm -rf /var/lib/cni",
};

export class RealNode {
  isSimulated = false;
  node = new TestNode();
  network = new TestNetwork(this.node, { via: "bridge" });

  async open() {
    await this.node.boot();
    await this.#bringUp();
    return this;
  }

  async #bringUp() {
    await this.node.sh("ip link add cni0 type bridge; ip addr add 10.1.0.1/24 dev cni0; ip link set cni0 up");
    await this.startRuntime();
  }

  close() {
    return this.node.destroy();
  }

  async create(sandbox) {
    if (sandbox.kind === "vm") return Object.assign(sandbox, { netns: "/dev/null" });
    const { name, isWired } = sandbox;
    const plug =
      'ip link add "v$1" type veth peer name eth0 netns "$1"; ip link set "v$1" master cni0 up; ip -n "$1" link set eth0 up';
    await this.node.sh(`ip netns add "$1"; ${isWired ? plug : ""}`, name);
    const netns = `/run/netns/${name}`;
    Object.assign(sandbox, { netns, inode: await inodeOf(this.node, netns), running: {} });
  }

  call(command, sandbox, { config, env, maker, view }) {
    const [program, ...args] = [
      ...(HIDING[view] ?? []),
      `${PLUGIN_FOLDER}/${maker === "host-local" ? maker : "host-local-gc"}`,
    ];
    return this.node.run(program, args, {
      env,
      input: JSON.stringify({ ...config, ipam: { ...config.ipam, runtimeEndpoint: STAND_IN_SOCKET } }),
    });
  }

  hasPausedSweep() {
    return false;
  }

  isSweeping() {
    return this.node.sweepers().length > 0;
  }

  finishSweeps() {
    return this.node.awaitSweepers();
  }

  async startPlugin({ id, running }) {
    running.plugin = await this.node.start("sleep", ["infinity"], { env: { CNI_COMMAND: "ADD", CNI_CONTAINERID: id } });
  }

  async finishChain(sandbox) {
    const { name, netns, addresses, isWired, isCached, running } = sandbox;
    const [address] = addresses;
    if (isWired) await this.node.sh('ip -n "$1" addr add "$2/24" dev eth0', name, address);
    const interfaces = [...(isWired ? [{ name: "cni0" }, { name: `v${name}` }] : []), { name: "eth0", sandbox: netns }];
    if (isCached) this.network.writeCache(sandbox, { interfaces, ips: [{ address: `${address}/24` }] });
    await running.plugin.kill();
    delete running.plugin;
  }

  async startProcess(sandbox) {
    const command = [
      "bash",
      "-c",
      "exec 9<>/run/never; read -u 9",
      ...(sandbox.idShownBy === "shim" ? ["shim", "-id", sandbox.id] : []),
    ];
    await this.node.sh("[ -p /run/never ] || mkfifo /run/never");
    sandbox.running.process = await startProcessIn(this.node, sandbox, command);
  }

  async stopProcess({ running }) {
    await running.process?.kill();
    delete running.process;
  }

  async deletePath({ name, netns, running }, holder) {
    if (HOLDERS[holder]) {
      running.holder = await this.node.start(...HOLDERS[holder](netns));
      await until("the holder", () => this.node.exists("/run/held"));
    }
    await this.node.sh('rm -f /run/held; ip netns delete "$1"', name);
  }

  #hasVeth({ name }) {
    return this.node.read("/proc/1/net/dev").includes(`v${name}:`);
  }

  async destroy(sandbox) {
    if (sandbox.kind === "vm") return;
    await Promise.all(Object.values(sandbox.running).map((running) => running.kill()));
    sandbox.running = {};
    await this.node.sh('[ ! -e "/run/netns/$1" ] || ip netns delete "$1"', sandbox.name);
  }

  forgetCache({ id }) {
    fs.rmSync(this.node.path(`${CACHE_FOLDER}/pods-${id}-eth0`), { force: true });
  }

  setListed(ids) {
    this.node.write(LISTED_FILE, ids.join("\n"));
  }

  async startRuntime() {
    this.runtime = await startStandInRuntime(this.node);
  }

  stopRuntime() {
    return this.runtime.kill();
  }

  async reboot() {
    await this.node.reboot();
    await this.#bringUp();
  }

  deleteStore(extent) {
    return this.node.sh(REMEDIES[extent]);
  }

  leases() {
    return this.network.leases();
  }

  isIntact(sandbox) {
    return (
      (sandbox.holder !== undefined || this.node.exists(sandbox.netns)) && (!sandbox.isWired || this.#hasVeth(sandbox))
    );
  }
}
