// A CNI network on a test node, called the way a runtime calls it.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import net from "node:net";
import { PLUGIN_FOLDER } from "./disk.js";
import { until } from "./node.js";

export const DATA_DIR = "/var/lib/cni/networks";
export const CACHE_FOLDER = "/var/lib/cni/results";

export const MAIN_PLUGINS = ["bridge", "ptp", "macvlan"];

const MAIN_KEYS = { bridge: { bridge: "cni0", isGateway: true }, macvlan: { master: "lan0" } };

/** The master of macvlan networks. Its far end, lan1, stands for the LAN. */
export const makeMaster = (node) =>
  node.sh("ip link show lan0 || { ip link add lan0 up type veth peer name lan1; ip link set lan1 up; }");

/** An ID as runtimes make them. */
export const idOf = (name) => createHash("sha256").update(name).digest("hex");

/** Makes a netns. With `cri` its calls carry the arguments that a CRI runtime sends. */
export async function makeSandbox(node, name, { cri = false, id = idOf(name), uid = `uid-${name}` } = {}) {
  await node.sh('ip netns add "$1"', name);
  const pod = `IgnoreUnknown=1;K8S_POD_NAMESPACE=default;K8S_POD_NAME=${name};K8S_POD_UID=${uid}`;
  return { name, id, netns: `/var/run/netns/${name}`, args: cri ? `${pod};K8S_POD_INFRA_CONTAINER_ID=${id}` : pod };
}

/** The sandbox dies, and no DEL comes. */
export const deleteNetns = (node, { name }) => node.sh('ip netns delete "$1"', name);

export const inodeOf = (node, path) => node.sh('stat -L -c %i "$1"', path);

/** Starts a process in the sandbox, and waits until it is there. */
export async function startProcessIn(node, { netns }, command = ["sleep", "infinity"]) {
  const running = await node.start("nsenter", [`--net=${netns}`, ...command]);
  const inode = await inodeOf(node, netns);
  await until(
    "the process to enter its netns",
    async () => (await inodeOf(node, `/proc/${running.pid}/ns/net`)) === inode,
  );
  return running;
}

/** The mounted namespaces that carry each address. */
export async function addressOwners(node) {
  const script =
    'for n in /run/netns/*; do nsenter --net="$n" ip -o addr show scope global 2>/dev/null | sed "s|^|${n##*/} |"; done';
  const owners = {};
  for (const [, name, address] of (await node.sh(script)).matchAll(/^(\S+) .* inet6? (\S+)\//gm)) {
    (owners[address] ??= []).push(name);
  }
  return owners;
}

export function parseAnswer(outcome) {
  const body = outcome.stdout.trim() === "" ? undefined : JSON.parse(outcome.stdout);
  const addresses = (body?.ips ?? []).map(({ address }) => address.split("/")[0]);
  return { ...outcome, body, addresses, address: addresses[0], error: outcome.status === 0 ? undefined : body };
}

export class TestNetwork {
  /** `via` is the main plugin, and `main` its keys. Without one the IPAM is called directly, and no link is made. */
  constructor(node, { name = "pods", cniVersion = "1.0.0", via, main, ...ipam }) {
    Object.assign(this, { node, name, cniVersion, via, main, ipam });
    this.folder = `${ipam.dataDir ?? DATA_DIR}/${name}`;
    this.home = `${ipam.dataDir ?? DATA_DIR}/.host-local-gc/${name}`;
  }

  config({ type = "host-local-gc", ipam, extra } = {}) {
    return {
      cniVersion: this.cniVersion,
      name: this.name,
      type: this.via ?? type,
      ...MAIN_KEYS[this.via],
      ...this.main,
      ipam: { type, ...this.ipam, ...ipam },
      ...extra,
    };
  }

  /** `wrap` is a command that the plugin runs under. `isFast` spares it a slow node's CPU. */
  invocation(command, sandbox, options = {}) {
    const config = this.config(options);
    const env = { CNI_COMMAND: command, CNI_PATH: PLUGIN_FOLDER, ...options.env };
    if (sandbox) {
      const { id, netns, args = "", ifname = "eth0" } = sandbox;
      Object.assign(env, { CNI_CONTAINERID: id, CNI_NETNS: netns, CNI_IFNAME: ifname, CNI_ARGS: args });
    }
    const [program, ...args] = [
      ...((options.isFast ? undefined : this.node.slowCpu?.wrap) ?? []),
      ...(options.wrap ?? []),
      `${PLUGIN_FOLDER}/${options.direct ? config.ipam.type : config.type}`,
    ];
    return [program, args, { env, input: JSON.stringify(config) }];
  }

  /** `caller` is a stand-in runtime that starts the plugin. Unless it `leavesSweeper`, the call ends when its sweep has. */
  async call(command, sandbox, options) {
    if (this.via === "macvlan" && command === "ADD") await makeMaster(this.node);
    const isSweeping = () => this.node.exists(`${this.home}/sweep.lock`);
    const others = isSweeping() ? this.node.sweepers() : [];
    const outcome = await (options?.caller ?? this.node).run(...this.invocation(command, sandbox, options));
    if (!options?.leavesSweeper && isSweeping()) await this.node.awaitSweepers(others);
    return parseAnswer(outcome);
  }

  async #succeed(command, sandbox, options) {
    const answer = await this.call(command, sandbox, options);
    assert.equal(answer.status, 0, `${command} failed: ${answer.stdout}${answer.stderr}`);
    return answer;
  }

  /** Resolves to the first address. `cached` also leaves the entry that libcni would. */
  async add(sandbox, options = {}) {
    const { address, body } = await this.#succeed("ADD", sandbox, options);
    if (options.cached) this.writeCache(sandbox, body, options);
    return address;
  }

  async del(sandbox, options) {
    await this.#succeed("DEL", sandbox, options);
  }

  writeCache({ id, args = "", ifname = "eth0" }, result, options = {}) {
    const { chain = [], capabilityArgs, cacheFolder = CACHE_FOLDER } = options;
    const conflist = { cniVersion: this.cniVersion, name: this.name, plugins: [this.config(options), ...chain] };
    this.node.write(`${cacheFolder}/${this.name}-${id}-${ifname}`, {
      kind: "cniCacheV1",
      containerId: id,
      ifName: ifname,
      networkName: this.name,
      config: Buffer.from(JSON.stringify(conflist)).toString("base64"),
      cniArgs: args
        .split(";")
        .filter(Boolean)
        .map((pair) => pair.split("=")),
      capabilityArgs,
      result,
    });
  }

  /** Makes a sandbox and gives it its address. */
  async addSandbox(name, options = {}) {
    const sandbox = await makeSandbox(this.node, name, options);
    return { ...sandbox, address: await this.add(sandbox, options) };
  }

  /** The content of each lease file, by address. */
  leases() {
    const addresses = this.node.list(this.folder).filter((name) => net.isIP(name));
    return Object.fromEntries(addresses.map((address) => [address, this.node.read(`${this.folder}/${address}`)]));
  }

  /** What went wrong in the latest sweep, which may have ended after its ADD. */
  warnings() {
    const note = this.node
      .read(`${this.home}/records`)
      .split("\n")
      .findLast((line) => line.startsWith("@sweep "));
    return JSON.parse(note.slice(note.indexOf("{"))).warnings.join("\n");
  }

  /** What `list --json` says of each address. */
  async verdicts() {
    const { networks } = await this.node.commandJson(
      "list",
      "--network",
      this.name,
      "--data-dir",
      this.ipam.dataDir ?? DATA_DIR,
    );
    return Object.fromEntries(networks[0].leases.map((lease) => [lease.address, lease]));
  }

  async states() {
    return Object.fromEntries(Object.values(await this.verdicts()).map(({ address, state }) => [address, state]));
  }
}

/** Room for `count` leases, from 10.1.0.2 on. */
export const rangeOf = (count) => ({ subnet: "10.1.0.0/24", rangeStart: "10.1.0.2", rangeEnd: `10.1.0.${count + 1}` });

const HIDE_MOUNTS = "umount -l /run/netns/* 2>/dev/null; mount -t tmpfs tmpfs /run/netns";
const KEEP_BOOT_ID =
  "f=/proc/sys/kernel/random/boot_id; cat $f >/run/id; mount -t proc proc /proc; mount --bind /run/id $f";

/** Commands to run a caller under, so that it does not see the sandboxes. */
export const HIDING = {
  mount: ["unshare", "-m", "sh", "-c", `${HIDE_MOUNTS}; exec "$@"`, "sh"],
  PID: ["unshare", "-m", "-p", "-f", "sh", "-c", `${KEEP_BOOT_ID}; ${HIDE_MOUNTS}; exec "$@"`, "sh"],
};
