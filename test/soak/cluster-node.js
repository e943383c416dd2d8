// A one-node Kubernetes cluster on a test node: etcd, the control plane, the kubelet and containerd.
import assert from "node:assert/strict";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Containerd } from "../testbed/containerd.js";
import { PLUGIN_FOLDER, TOOL_FOLDER } from "../testbed/disk.js";
import { TestNode, until } from "../testbed/node.js";
import { partPath } from "../testbed/parts.js";

/** On a link inside the test node, from the range that is kept for documentation. */
export const NODE_ADDRESS = "192.0.2.10";

export const OURS = ["--namespace", "kube-system", "daemonset/host-local-gc"];

const HOME = "/var/lib/kubernetes";
const KUBECONFIG = `${HOME}/kubeconfig`;
const WAIT_SECONDS = 300;

/** kubectl as the cluster's administrator, for a script on the node. */
export const KUBECTL = `env HOME=${HOME} KUBECONFIG=${KUBECONFIG} '${partPath("kubectl", "bin/kubectl")}'`;

/** The kubelet wants these values, and would write them for the whole machine. */
const KERNEL_SETTINGS = {
  "vm/overcommit_memory": 1,
  "vm/panic_on_oom": 0,
  "kernel/panic": 10,
  "kernel/panic_on_oops": 1,
  "kernel/keys/root_maxkeys": 1000000,
  "kernel/keys/root_maxbytes": 25000000,
};

export const machineSettings = () =>
  Object.keys(KERNEL_SETTINGS).map((name) => `${name}=${fs.readFileSync(`/proc/sys/${name}`, "utf8")}`);

const KUBELET_CONFIG = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: "AlwaysAllow" },
  protectKernelDefaults: true,
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  oomScoreAdj: 0,
  failSwapOn: false,
  makeIPTablesUtilChains: false,
  localStorageCapacityIsolation: false,
  evictionHard: { "memory.available": "1Mi" },
  imageGCHighThresholdPercent: 100,
  resolvConf: "",
  // The default is below /usr, which is the machine's own.
  volumePluginDir: `${HOME}/volume-plugins`,
};

/** Like `until`, at a pace that leaves the cluster some of the processor. */
export const eventually = (what, check) => until(what, async () => (await check()) || sleep(500, false), WAIT_SECONDS);

export class Cluster {
  constructor(node) {
    this.node = node;
    this.containerd = new Containerd(node);
  }

  /** Its log is /var/log/NAME.log on the node. */
  #start(name, flags) {
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    const script = 'exec "$0" "$@" >>"/var/log/${0##*/}.log" 2>&1';
    return this.node.start("sh", ["-c", script, partPath("kubernetes", "bin", name), ...args]);
  }

  #kubectl(args, input) {
    const env = { KUBECONFIG, HOME };
    return this.node.run(partPath("kubectl", "bin/kubectl"), args, { env, input, timeout: WAIT_SECONDS * 1000 });
  }

  async kubectl(...args) {
    const { status, stdout, stderr } = await this.#kubectl(args);
    assert.equal(status, 0, `kubectl ${args.join(" ")}\n${stdout}${stderr}`);
    return stdout;
  }

  helm(...args) {
    const helm = partPath("helm", "bin/helm");
    return this.node.sh('env "$@" --namespace=kube-system', `HOME=${HOME}`, `KUBECONFIG=${KUBECONFIG}`, helm, ...args);
  }

  /** Waits until the DaemonSet's newest pod is Ready. */
  rolledOut() {
    return this.kubectl("rollout", "status", ...OURS);
  }

  async rollOut(overlay) {
    await this.kubectl("apply", "-k", overlay);
    await this.rolledOut();
  }

  async pods(...args) {
    return JSON.parse(await this.kubectl("get", "pods", "-o", "json", ...args)).items;
  }

  async #prepareNode() {
    for (const [name, value] of Object.entries(KERNEL_SETTINGS)) {
      this.node.write(`/run/sysctl/${name}`, `${value}\n`);
      await this.node.sh('mount --bind "/run/sysctl/$1" "/proc/sys/$1"', name);
    }
    // A pod that runs the node's portmap finds iptables only where a real node has it.
    await this.node.sh('mount -t tmpfs tmpfs "$2" && cp "$1"/ip*tables* "$2"', TOOL_FOLDER, "/usr/local/sbin");
    // As systemd leaves it. The mounts were private, so they are shared with nothing outside the test node.
    await this.node.sh("mount --make-rshared /");
    await this.node.sh(
      'hostname node; ip link add eth0 type bridge; ip addr add "$1/24" dev eth0; ip link set eth0 up',
      NODE_ADDRESS,
    );
  }

  #writeCredentials() {
    const token = randomUUID();
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    this.node.write(`${HOME}/accounts.key`, privateKey.export({ type: "pkcs1", format: "pem" }));
    this.node.write(`${HOME}/tokens.csv`, `${token},admin,admin,system:masters\n`);
    const cluster = { server: `https://${NODE_ADDRESS}:6443`, "certificate-authority": `${HOME}/apiserver.crt` };
    this.node.write(KUBECONFIG, {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: "test", cluster }],
      users: [{ name: "admin", user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "admin" } }],
      "current-context": "test",
    });
  }

  async #startControlPlane() {
    await this.#start("etcd", { "data-dir": "/run/etcd" });
    await this.#start("kube-apiserver", {
      "etcd-servers": "http://127.0.0.1:2379",
      "advertise-address": NODE_ADDRESS,
      "cert-dir": HOME,
      "token-auth-file": `${HOME}/tokens.csv`,
      "authorization-mode": "RBAC",
      "service-account-issuer": "test",
      "service-account-key-file": `${HOME}/accounts.key`,
      "service-account-signing-key-file": `${HOME}/accounts.key`,
      "service-cluster-ip-range": "10.96.0.0/24",
      "kubelet-preferred-address-types": "InternalIP",
    });
    await eventually("the API server", async () => (await this.#kubectl(["get", "--raw", "/readyz"])).status === 0);
    const client = { kubeconfig: KUBECONFIG, "leader-elect": false, "secure-port": 0 };
    await this.#start("kube-scheduler", client);
    await this.#start("kube-controller-manager", {
      ...client,
      "flex-volume-plugin-dir": KUBELET_CONFIG.volumePluginDir,
    });
  }

  async startKubelet() {
    const containerRuntimeEndpoint = `unix://${this.containerd.socket}`;
    this.node.write(`${HOME}/kubelet.json`, { ...KUBELET_CONFIG, containerRuntimeEndpoint });
    const flags = { config: `${HOME}/kubelet.json`, kubeconfig: KUBECONFIG, "node-ip": NODE_ADDRESS };
    this.kubelet = await this.#start("kubelet", flags);
  }

  async start() {
    await this.#prepareNode();
    this.#writeCredentials();
    await Promise.all([this.containerd.start(), this.#startControlPlane()]);
    await this.startKubelet();
    await eventually("the node to be ready", async () => / Ready /.test(await this.kubectl("get", "nodes")));
  }

  /** What a failed test shows. */
  async describe() {
    const { stdout } = await this.#kubectl(["describe", "pods", "--all-namespaces"]);
    const logs = await this.node.run("sh", ["-c", "tail -n 15 /var/log/*.log /var/log/pods/*/*/*.log"]);
    return `${stdout}\n${logs.stdout}`;
  }
}

/** The node is up and the cluster is not: its network can be configured before `start`. */
export async function bootClusterNode(t) {
  const node = new TestNode({ containers: true });
  t.after(() => node.destroy());
  // A container mounts a /proc of its own, with the machine's boot ID. Another ID would make every lease look dead.
  fs.writeFileSync(path.join(node.disk, "boot_id"), fs.readFileSync("/proc/sys/kernel/random/boot_id"));
  return new Cluster(await node.boot({ keepBootId: true }));
}

/** A running cluster on host-local, whose containerd uses the folders of microk8s or k3s. */
export async function startPlatformCluster(t, Layout) {
  const cluster = await bootClusterNode(t);
  const { node } = cluster;
  fs.rmSync(node.path(`${PLUGIN_FOLDER}/host-local-gc`));
  // The machine's own units must not show through.
  await node.sh("mkdir -p /etc/systemd/system && mount -t tmpfs tmpfs /etc/systemd/system");
  const layout = new Layout(node, { cniVersion: "0.3.1" });
  await layout.create();
  layout.writeSubnet();
  layout.regenerate();
  const { pluginFolder, socket, live } = layout;
  cluster.containerd = new Containerd(node, { pluginFolder, socket, configFolder: path.dirname(live) });
  await cluster.start();
  return { cluster, layout };
}
