// Each platform's folders on a test node, and what the platform does to its conflist when it starts.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { EXECUTABLE, PLUGIN_FOLDER } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { makeSandbox, parseAnswer } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";
import { partPath } from "../testbed/parts.js";

export const NEEDS = needs("root", "plugins", "flannel", "tools");
export const RECEIPT = "/var/lib/host-local-gc/install.json";
export const SETTINGS = "/etc/host-local-gc/settings.json";
export const COMMAND = "/usr/local/bin/host-local-gc";

const PORTMAP = { type: "portmap", capabilities: { portMappings: true } };
const DELEGATE = { hairpinMode: true, isDefaultGateway: true };

export const asText = (value, indent = 2) => `${JSON.stringify(value, null, indent)}\n`;

class Layout {
  subnetFile = "/run/flannel/subnet.env";
  network = "cbr0";
  takesName = true;
  #pods = 0;

  constructor(node, options) {
    Object.assign(this, { node, options });
  }

  get executable() {
    return `${this.pluginFolder}/host-local-gc`;
  }

  get hostLocal() {
    return `${this.pluginFolder}/host-local`;
  }

  /** The file that the runtime calls after `install`. */
  get called() {
    return this.takesName ? this.hostLocal : this.executable;
  }

  async linkPlugins(folder) {
    await this.node.sh('mkdir -p "$2" && cp -P "$1"/* "$2"', PLUGIN_FOLDER, folder);
  }

  writeSubnet() {
    const subnet = this.options.subnet ?? "10.1.42.1/24";
    this.node.write(
      this.subnetFile,
      `FLANNEL_NETWORK=10.1.0.0/16\nFLANNEL_SUBNET=${subnet}\nFLANNEL_MTU=1450\nFLANNEL_IPMASQ=true\n`,
    );
  }

  /** The config that the runtime loads: the first by name. */
  async loaded() {
    const script = 'cat "$1/$(LC_ALL=C ls "$1" | grep -E "[.](conf|conflist|json)$" | head -1)"';
    return JSON.parse(await this.node.sh(script, path.dirname(this.live)));
  }

  /** The IPAM that the platform's own conflist leads to. Every stock host-local of these layouts is a link. */
  ipam() {
    const named = JSON.parse(this.node.read(this.live)).plugins[0].ipam?.type ?? "host-local";
    return this.takesName && fs.lstatSync(this.node.path(this.hostLocal)).isFile() ? "host-local-gc" : named;
  }

  /** The IPAM that gave this pod its address. */
  async ipamOf({ id }) {
    const found = await this.node.sh('grep -rl "$1" /var/lib/cni/networks/.host-local-gc 2>/dev/null || :', id);
    return found ? "host-local-gc" : "host-local";
  }

  /** Starts a pod and removes it, and resolves to the IPAM that served it. */
  async servingIpam() {
    const pod = await this.addPod();
    return this.ipamOf(pod).finally(() => this.removePod(pod));
  }

  /** Calls the real flannel with the loaded config's entry, at a version that it speaks. */
  async call(command, { id, netns, args = "" }) {
    const { name, plugins } = await this.loaded();
    const env = {
      CNI_COMMAND: command,
      CNI_CONTAINERID: id,
      CNI_NETNS: netns,
      CNI_ARGS: args,
      CNI_IFNAME: "eth0",
      CNI_PATH: this.pluginFolder,
    };
    const input = JSON.stringify({ ...plugins[0], name, cniVersion: "0.3.1" });
    const answer = parseAnswer(await this.node.run(`${this.pluginFolder}/${plugins[0].type}`, [], { env, input }));
    assert.equal(answer.status, 0, `${command} failed: ${answer.stdout}${answer.stderr}`);
    return answer.address;
  }

  async addPod() {
    const sandbox = await makeSandbox(this.node, `pod${this.#pods++}`);
    return { ...sandbox, address: await this.call("ADD", sandbox) };
  }

  async removePod(pod) {
    await this.call("DEL", pod);
    await this.node.sh('ip netns delete "$1"', pod.name);
  }

  async assertStartsPods() {
    await this.removePod(await this.addPod());
  }

  /** Every file that `install` could touch, with its mode, owner and checksum. */
  snapshot() {
    const folders = [
      "/etc/cni",
      "/etc/host-local-gc",
      "/etc/rancher",
      "/etc/systemd/system",
      "/opt/cni",
      "/var/snap",
      "/var/lib/rancher",
      "/var/lib/host-local-gc",
      COMMAND,
    ];
    const find = `find "$@" -path '*/common/var' -prune -o -printf '%p %y %m %U:%G %l\\n' -type f -exec cksum {} \\;`;
    return this.node.sh(`${find} 2>/dev/null | sort`, ...folders);
  }
}

export class Microk8s extends Layout {
  static platform = "microk8s";
  home = "/var/snap/microk8s";
  pluginFolder = `${this.home}/current/opt/cni/bin`;
  template = `${this.home}/current/args/flannel-template.conflist`;
  live = `${this.home}/current/args/cni-network/flannel.conflist`;
  subnetFile = `${this.home}/common/run/flannel/subnet.env`;
  socket = `${this.home}/common/run/containerd.sock`;
  manifest = "/var/lib/snapd/snap/microk8s/current/meta/snap.yaml";
  network = "microk8s-flannel-network";
  takesName = false;

  async create() {
    await this.node.sh('mkdir -p "$1/7394" && ln -s 7394 "$1/current"', this.home);
    await this.linkPlugins(this.pluginFolder);
    this.node.write(this.manifest, "name: microk8s\nversion: v1.31.2\nconfinement: classic\n");
    const flannel = {
      type: "flannel",
      name: "flannel-plugin",
      subnetFile: "${SNAP_COMMON}/run/flannel/subnet.env",
      dataDir: "${SNAP_COMMON}/var/lib/cni/flannel",
      delegate: DELEGATE,
    };
    const plugins = [flannel, { ...PORTMAP, snat: true }];
    this.node.write(this.template, asText({ name: this.network, cniVersion: "0.3.1", plugins }, 4));
    await this.node.sh('chown 0:998 "$1" && chmod 660 "$1"', this.template);
  }

  /** What the snap's hooks do from 1.29 on. */
  async linkUsualFolders() {
    const script = `mkdir -p /etc/cni && rm -rf /etc/cni/net.d && ln -s "$1/args/cni-network" /etc/cni/net.d
      rm -r /opt/cni/bin && ln -s "$1/opt/cni/bin" /opt/cni/bin`;
    await this.node.sh(script, `${this.home}/current`);
  }

  /** snapd copies the data of the current revision. */
  async refresh(revision) {
    await this.node.sh('cd "$1" && rm -rf "$2" && cp -a current/ "$2"', this.home, revision);
    await this.revert(revision);
  }

  async revert(revision) {
    await this.node.sh('ln -sfn "$2" "$1/current"', this.home, revision);
    this.regenerate();
  }

  regenerate() {
    this.node.write(this.live, this.node.read(this.template).replaceAll("${SNAP_COMMON}", `${this.home}/common`));
  }
}

export class K3s extends Layout {
  static platform = "k3s";
  home = this.options.dataDir ?? "/var/lib/rancher/k3s";
  pluginFolder = `${this.home}/data/${this.options.isOld ? "current/bin" : "cni"}`;
  live = `${this.home}/agent/etc/cni/net.d/10-flannel.conflist`;
  link = `${this.home}/agent/etc/cni/net.d/05-host-local-gc.conflist`;
  socket = "/run/k3s/containerd/containerd.sock";
  configFile = "/etc/rancher/k3s/config.yaml";
  copy = "/etc/rancher/k3s/host-local-gc.conflist";
  dropIn = "/etc/rancher/k3s/config.yaml.d/00-host-local-gc.yaml";
  unit = "/etc/systemd/system/k3s.service";
  flags = [];

  builtIn = asText({
    name: "cbr0",
    cniVersion: this.options.cniVersion ?? "1.0.0",
    plugins: [
      { type: "flannel", delegate: { ...DELEGATE, forceAddress: true } },
      PORTMAP,
      { type: "bandwidth", capabilities: { bandwidth: true } },
    ],
  }).replaceAll('": ', '":');

  async create() {
    await this.unpack("a".repeat(64), this.options);
    await this.node.sh('mkdir -p "$1/agent"', this.home);
    this.node.write("/etc/rancher/k3s/k3s.yaml", "kind: Config\n");
    this.setFlags(...(this.options.dataDir ? ["--data-dir", this.home] : []));
  }

  /** What the first start of a release does. One program is every plugin, and a regular file in data/cni stays. */
  async unpack(release, { isOld }) {
    const bin = `${this.home}/data/${release}/bin`;
    this.node.write(`${bin}/cni`, `#!/bin/sh\nexec ${PLUGIN_FOLDER}/\${0##*/}\n`, { mode: 0o755 });
    const script = `cd "$1"; ln -sfn "\${2%/bin}" current; [ "$3" = old ] || mkdir -p cni
      for name in bandwidth bridge flannel host-local loopback portmap; do
        ln -s cni "$2/$name"
        if [ "$3" != old ] && { [ -L cni/$name ] || [ ! -e cni/$name ]; }; then ln -sf "$2/cni" cni/$name; fi
      done`;
    await this.node.sh(script, `${this.home}/data`, bin, isOld ? "old" : "new");
    this.pluginFolder = `${this.home}/data/${isOld ? "current/bin" : "cni"}`;
  }

  /** In the unit, as k3s's install script writes them. */
  setFlags(...flags) {
    this.flags = flags;
    const words = flags.map((flag) => `\t'${flag}' \\\n`).join("");
    this.node.write(
      this.unit,
      `[Service]\nEnvironmentFile=-/etc/systemd/system/%N.service.env\nExecStart=/usr/local/bin/k3s \\\n    server \\\n${words}\n`,
    );
  }

  /** Reads the setting in its own simple way, so that the product's reader is not its own judge. */
  regenerate() {
    const dropIns = this.node.list(`${this.configFile}.d`).filter((name) => /\.ya?ml$/.test(name));
    const files = [this.configFile, ...dropIns.map((name) => `${this.configFile}.d/${name}`)];
    const text = files.map((file) => (this.node.exists(file) ? this.node.read(file) : "")).join("\n");
    const settings = Array.from(text.matchAll(/^\uFEFF?flannel-cni-conf: *"?([^"\s]*)/gm), (match) => match[1]);
    const flag = /--flannel-cni-conf[= ](\S+)/.exec(this.flags.join(" "))?.[1];
    const source = this.options.ignoresSetting ? undefined : (flag ?? settings.at(-1));
    this.node.write(this.live, source ? this.node.read(source) : this.builtIn);
  }
}

export class KubeFlannel extends Layout {
  static platform = "flannel";
  pluginFolder = PLUGIN_FOLDER;
  live = "/etc/cni/net.d/10-flannel.conflist";
  socket = "/run/containerd/containerd.sock";
  configMap = "/var/lib/kubelet/pods/5f1c/volumes/kubernetes.io~configmap/flannel-cfg/cni-conf.json";

  async create() {
    this.editConfigMap();
  }

  editConfigMap(ipam) {
    const plugins = [{ type: "flannel", ipam, delegate: DELEGATE }, PORTMAP];
    this.node.write(this.configMap, asText({ name: "cbr0", cniVersion: "0.3.1", plugins }));
  }

  regenerate() {
    this.node.write(this.live, this.node.read(this.configMap));
  }
}

export const LAYOUTS = [Microk8s, K3s, KubeFlannel];

/** A node with the stock plugins, and without ours. */
export async function bareNode(t, options) {
  const node = await bootNode(t, options);
  fs.rmSync(node.path(`${PLUGIN_FOLDER}/host-local-gc`));
  // The machine's own units must not show through.
  await node.sh('[ ! -d "$1" ] || mount -t tmpfs tmpfs "$1"', "/etc/systemd/system");
  return node;
}

export async function bootLayout(t, Kind, options = {}) {
  const layout = new Kind(await bareNode(t, options), options);
  await layout.create();
  layout.writeSubnet();
  layout.regenerate();
  return layout;
}

/** Runs a command that must succeed, and resolves to its JSON. */
export async function succeed(node, ...args) {
  const { status, stdout, stderr } = await node.command(...args, "--json");
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

export const changesOf = ({ changes }) => changes.map((change) => `${change.action} ${change.path}`);

export async function assertRefused(layout, args, ...patterns) {
  const before = await layout.snapshot();
  const { status, stdout, stderr } = await layout.node.command(...args);
  assert.deepEqual({ status, stdout }, { status: 1, stdout: "" }, stderr);
  for (const pattern of patterns) assert.match(stderr, pattern);
  assert.equal(await layout.snapshot(), before);
}

/** This program with other bytes, as another release would have. */
export async function otherBuild(node, name) {
  const file = path.join("/var/tmp", name);
  await node.sh('cp "$1" "$2" && echo "$2" >> "$2"', EXECUTABLE, file);
  return file;
}

/** The real program, where `install` and `doctor` look for a containerd that is not running. */
export const placeContainerd = (node, part = "containerd", folder = "/usr/local/sbin") =>
  node.sh('mkdir -p "$2"; ln -sf "$1" "$2/containerd"', partPath(part, "usr/bin/containerd"), folder);
