// Those who share a node with root, each as a command to run a program under.
import assert from "node:assert/strict";
import { bridgeNode } from "../doctor/layouts.js";
import { AS_NOBODY } from "../scenarios/stage/node.js";
import { rangeOf } from "../testbed/network.js";
import { until } from "../testbed/node.js";

/** A root folder of its own, in which the pod sees even more of the node's files than a real one does. */
const OWN_ROOT = `
  mkdir -p /run/pod; mount -t tmpfs tmpfs /run/pod
  for folder in /*/; do
    mkdir "/run/pod$folder"; mount --rbind "$folder" "/run/pod$folder"
  done
  exec chroot /run/pod "$@"`;

const pod = (...namespaces) => ["unshare", "--mount", ...namespaces, "sh", "-ec", OWN_ROOT, "sh"];
const OWN_PIDS = ["--pid", "--fork", "--kill-child"];

export const USER = AS_NOBODY;
export const POD = pod("--net", ...OWN_PIDS);
export const HOST_NETWORK_POD = pod(...OWN_PIDS);
export const HOST_NETWORK_AND_PID_POD = pod();

/** A real pod cannot see the node's files at all. This one can, and has only a user's right to them. */
export const UNPRIVILEGED = { "another user": USER, "a pod's user": [...POD, ...USER] };

export const STRANGERS = {
  "another user": USER,
  "the root of a user namespace": [...USER, "unshare", "--map-root-user"],
  "root in a pod": POD,
};

export const OUTSIDERS = {
  ...STRANGERS,
  "root in a pod with the node's network": HOST_NETWORK_POD,
  "root in a pod with the node's PIDs": pod("--net"),
  "root in a pod with the node's network and PIDs": HOST_NETWORK_AND_PID_POD,
};

export const HOME = "/var/tmp/outsider";
export const CONFLIST = "/etc/cni/net.d/10-pods.conflist";

/** A node with one bridge network, and a folder in which anybody may write. */
export async function sharedNode(t, ipam = rangeOf(3), type) {
  const booted = await bridgeNode(t, ipam, type);
  // A fresh tmpfs is open to all, and a real node's /run is not.
  await booted.node.sh('chmod 755 /run; mkdir -m 1777 "$1"', HOME);
  return booted;
}

export const runAs = (node, [program, ...wrap], ...command) => node.run(program, [...wrap, ...command]);

let started = 0;

/** Leaves a process running that has this name and these arguments. */
export async function impersonate(node, wrap, [name, ...args], { env = {}, shell = "bash" } = {}) {
  const ready = `${HOME}/ready-${started++}`;
  const idle = `: >${ready}; sleep infinity; :`;
  // The wrap's own first process is root's and on the node, so it must not have the variables.
  const variables = Object.entries(env).map((pair) => pair.join("="));
  const [program, ...rest] = [
    ...wrap,
    "env",
    ...variables,
    "bash",
    "-c",
    'exec -a "$0" "$@"',
    name,
    shell,
    "-c",
    idle,
    shell,
    ...args,
  ];
  const running = await node.start(program, rest);
  let outcome;
  void running.exited.then((result) => (outcome = result));
  await until(`${name} to start`, () => outcome ?? node.exists(ready));
  assert.equal(outcome, undefined, outcome?.stderr);
  return running;
}
