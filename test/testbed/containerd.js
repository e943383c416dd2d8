// Real containerd on a test node, with the real flannel, bridge and portmap plugins.
import assert from "node:assert/strict";
import fs from "node:fs";
import { PLUGIN_FOLDER, TOOL_FOLDER } from "./disk.js";
import { callCri } from "./grpc.js";
import { CACHE_FOLDER } from "./network.js";
import { NODE_PATH, until } from "./node.js";
import { partPath } from "./parts.js";
import { PAUSE_IMAGE, writePauseImage } from "./pause-image.js";

export const CONFLIST = "/etc/cni/net.d/10-flannel.conflist";

/** kube-flannel's network, and the subnet.env that flanneld would write. Without `ipam`, flannel calls host-local. */
export function writeFlannelConfig(node, { ipam, subnet = "10.1.42.1/24" } = {}) {
  node.write(
    "/run/flannel/subnet.env",
    `FLANNEL_NETWORK=10.1.0.0/16\nFLANNEL_SUBNET=${subnet}\nFLANNEL_MTU=1450\nFLANNEL_IPMASQ=true\n`,
  );
  node.write(`${CONFLIST}.new`, {
    name: "cbr0",
    cniVersion: "0.3.1",
    plugins: [
      { type: "flannel", delegate: { hairpinMode: true, isDefaultGateway: true }, ipam },
      { type: "portmap", capabilities: { portMappings: true } },
    ],
  });
  fs.renameSync(node.path(`${CONFLIST}.new`), node.path(CONFLIST));
}

/** containerd 2 cannot be told to leave cgroups alone, and the test's cgroup has no controllers. */
const RUNC_WITHOUT_LIMITS = `#!/bin/sh
for argument; do
  if [ "\${previous-}" = --bundle ]; then
    sed -i -E 's/,?"(cpu|memory)":\\{[^}]*\\}//g; s/\\{,/{/g' "$argument/config.json"
  fi
  previous=$argument
done
exec runc "$@"
`;

export class Containerd {
  constructor(node, options = {}) {
    const {
      part = "containerd",
      name = "containerd",
      pluginFolder = PLUGIN_FOLDER,
      configFolder = "/etc/cni/net.d",
    } = options;
    Object.assign(this, { node, part, name, pluginFolder, configFolder, env: options.env, cniKeys: options.cniKeys });
    this.socket = options.socket ?? `/run/${name}/containerd.sock`;
    // containerd 2 listens there by default. A second runtime on the node needs a path of its own.
    this.nriSocket = name === "containerd" ? "/var/run/nri/nri.sock" : `/run/${name}/nri.sock`;
    this.programs = partPath(part, "usr/bin");
    this.program = options.program ?? `${this.programs}/containerd`;
    this.attempts = 0;
  }

  #config() {
    const cri = 'plugins."io.containerd.grpc.v1.cri"';
    return `version = 2
root = "/var/lib/${this.name}"
state = "/run/${this.name}"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "${this.socket}"
[plugins."io.containerd.nri.v1.nri"]
socket_path = "${this.nriSocket}"
[${cri}]
sandbox_image = "${PAUSE_IMAGE}"
restrict_oom_score_adj = true
disable_cgroup = true
disable_apparmor = true
[${cri}.containerd]
snapshotter = "native"
[${cri}.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "${TOOL_FOLDER}/${this.part === "containerd-2" ? "runc-without-limits" : "runc"}"
[${cri}.cni]
bin_dir = "${this.pluginFolder}"
conf_dir = "${this.configFolder}"
${this.cniKeys ?? ""}
`;
  }

  /** An error carries the end of containerd's log, which goes when the node does. */
  call(method, request) {
    return callCri(this.node.path(this.socket), method, request).catch((error) => {
      const log = `/var/log/${this.name}.log`;
      throw Object.assign(error, { log: this.node.exists(log) && this.node.read(log).slice(-8000) });
    });
  }

  ctr(...args) {
    return this.node.sh('"$@"', `${this.programs}/ctr`, "-a", this.socket, "-n", "k8s.io", ...args);
  }

  async importImage(archive) {
    await this.ctr(
      "images",
      "import",
      ...(this.part === "containerd-2" ? ["--local"] : []),
      "--snapshotter",
      "native",
      archive,
    );
  }

  /** Its log is /var/log/NAME.log on the node. */
  async start() {
    const { node, name } = this;
    node.write(`/run/${name}.toml`, this.#config());
    node.write(`${TOOL_FOLDER}/runc-without-limits`, RUNC_WITHOUT_LIMITS, { mode: 0o755 });
    const env = { PATH: `${this.programs}:${NODE_PATH}`, ...this.env };
    const script = 'exec "$0" --config "/run/$1.toml" >>"/var/log/$1.log" 2>&1';
    this.process = await node.start("sh", ["-c", script, this.program, name], { env });
    await until("containerd to serve CRI", () => this.call("RuntimeService/ListPodSandbox").catch(() => false));
    const hasImage = async () => (await this.call("ImageService/ImageStatus", { 1: { 1: PAUSE_IMAGE } })).length > 0;
    if (await hasImage()) return this;
    writePauseImage(node, "/var/tmp/pause.tar");
    await this.importImage("/var/tmp/pause.tar");
    await until("the sandbox image", hasImage);
    return this;
  }

  async kill() {
    await this.process.kill();
  }

  /** The pods keep running. */
  async restart() {
    await this.kill();
    await this.start();
  }

  /** Resolves to the pod, with its ID, address and netns. */
  async runPod(name, { uid = `uid-${name}`, hostPort } = {}) {
    const metadata = { 1: name, 2: uid, 3: "default", 4: this.attempts++ };
    const config = { 1: metadata, 2: name, 5: hostPort ? [{ 2: 80, 3: hostPort }] : [], 8: {} };
    const id = (await this.call("RuntimeService/RunPodSandbox", { 1: config })).subarray(2).toString();
    const cached = this.node.list(CACHE_FOLDER).find((file) => file.endsWith(`${id}-eth0`));
    const { result } = JSON.parse(this.node.read(`${CACHE_FOLDER}/${cached}`));
    return {
      name,
      id,
      address: result.ips[0].address.split("/")[0],
      netns: result.interfaces.find(({ sandbox }) => sandbox).sandbox,
    };
  }

  async removePod({ id }) {
    await this.call("RuntimeService/StopPodSandbox", { 1: id });
    await this.call("RuntimeService/RemovePodSandbox", { 1: id });
  }

  async listedIds() {
    return [
      ...new Set((await this.call("RuntimeService/ListPodSandbox")).toString("latin1").match(/(?<=\n@)[0-9a-f]{64}/g)),
    ];
  }

  /** What the kubelet does with the old sandboxes that the runtime still lists. After a stop, 1.x lists none. */
  async removeKnownPods() {
    for (const id of await this.listedIds()) await this.removePod({ id });
  }

  /** What the kubelet reads to tell whether the node is Ready. */
  async isNetworkReady() {
    const reply = (await this.call("RuntimeService/Status")).toString("latin1");
    assert.ok(reply.includes("NetworkReady"), reply);
    // The condition's name is followed by its field 2, a true.
    return reply.includes("NetworkReady\x10\x01");
  }

  async #containerIds() {
    return (await this.ctr("containers", "list", "-q")).split("\n").filter(Boolean);
  }

  /** Kills the pods' tasks and deletes their containers with ctr, behind the back of CRI: no DEL comes. */
  async deleteBehindCri(...pods) {
    let left = pods.map(({ id }) => id);
    // CRI may be deleting a task at the same time, so only the outcome counts.
    await until("the containers to go", async () => {
      await this.ctr("tasks", "delete", "--force", ...left).catch(() => {});
      await this.ctr("containers", "delete", ...left).catch(() => {});
      left = (await this.#containerIds()).filter((id) => left.includes(id));
      return left.length === 0;
    });
    // Now and then a shim outlives its task for good. microk8s kills those too.
    await this.node.killAll((_, ...args) => pods.some(({ id }) => args.join(" ").includes(`-id ${id}`)));
  }

  /** What `microk8s stop` does. */
  async stopLikeMicrok8s() {
    await this.deleteBehindCri(...(await this.#containerIds()).map((id) => ({ id })));
    await this.kill();
  }
}
