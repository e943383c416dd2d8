// Things that go on beside the plugin on a node.
import assert from "node:assert/strict";
import { needs } from "../../testbed/needs.js";
import { deleteNetns, makeMaster, makeSandbox, startProcessIn, TestNetwork } from "../../testbed/network.js";
import { bootNode, NODE_PATH, until } from "../../testbed/node.js";
import { findProgram } from "../../testbed/parts.js";

export const HOST_LOCAL = { type: "host-local" };
export const AS_NOBODY = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"];

/** For tests that mostly wait, each on a node of its own. */
export const sideBySide = (...list) => ({ ...needs(...list), concurrency: 3 });

export const bootNetwork = async (t, config) => new TestNetwork(await bootNode(t), config);

let scripts = 0;

/** Runs `script` under `wrap`, and leaves its process there. Resolves once the script is through. */
export async function linger(node, wrap, script, { args = [], env } = {}) {
  const done = `/run/lingering/${scripts++}`;
  await node.sh("mkdir -p -m 777 /run/lingering");
  const [program, ...rest] = [...wrap, "bash", "-ec", `${script}\n: >${done}; exec sleep infinity`, "bash", ...args];
  const running = await node.start(program, rest, { env });
  let outcome;
  void running.exited.then((result) => (outcome = result));
  await until(script, () => outcome ?? node.exists(done));
  assert.equal(outcome, undefined, `${script}\n${outcome?.stderr}`);
  return running;
}

/** Afterwards only a socket keeps the netns in being, so nothing on the node leads to it. */
export async function putOutOfSight(node, sandbox) {
  const openAndLeave = 'ip link set lo up; exec 9<>/dev/udp/127.0.0.1/9; exec nsenter --net=/proc/1/ns/net "$@"';
  const running = await linger(node, ["nsenter", `--net=${sandbox.netns}`, "bash", "-ec", openAndLeave, "bash"], ":");
  await deleteNetns(node, sandbox);
  return running;
}

/** Another machine on the LAN. Without `bridge` it is behind the macvlan master. `script` runs on it. */
export async function addLanHost(node, { bridge, cidrs = [], script = ":" }) {
  const host = await makeSandbox(node, "lan-host");
  await makeMaster(node);
  await node.sh("ip link set lan1 down; ip link set lan1 netns lan-host name eth0");
  if (bridge) {
    await node.sh('ip link show "$1" || ip link add "$1" up type bridge; ip link set lan0 master "$1"', bridge);
  }
  const setUp = 'for a; do ip addr add "$a" dev eth0 nodad; done; ip link set eth0 up';
  await runIn(node, host, `${setUp}; ${script}`, ...cidrs);
  await until("the LAN's link", async () => /state UP/.test(await node.sh("ip link show lan0")));
  return putOutOfSight(node, host);
}

export const runIn = (node, { netns }, script, ...args) =>
  node.sh('n=$1 s=$2; shift 2; nsenter --net="$n" sh -ec "$s" sh "$@"', netns, script, ...args);

/** As under gVisor or Kata: a process runs there and the addresses answer, but no interface has them. */
export async function giveOwnStack(node, sandbox, addresses = [sandbox.address]) {
  const script = `
    cd /proc/sys/net
    ip addr flush dev eth0 scope global
    ip addr add fe80::5/64 dev eth0 nodad
    ip link add guest up type bridge
    for f in ipv4/ip_forward ipv6/conf/all/forwarding ipv6/conf/eth0/proxy_ndp; do echo 1 >$f; done
    for f in ipv4/conf/*/rp_filter ipv?/neigh/eth0/proxy_delay; do echo 0 >$f; done
    ip route replace default dev eth0; ip -6 route replace default dev eth0
    for a; do ip route add "$a" dev guest; ip neigh add proxy "$a" dev eth0; done`;
  await runIn(node, sandbox, script, ...addresses);
  return startProcessIn(node, sandbox);
}

export const FAILS = "echo out of order >&2; exit 1";
export const HANGS = "exec sleep infinity";

/** Puts scripts into a folder, and returns an environment that has it first on PATH. */
export function toolsFirstOnPath(node, folder, tools) {
  for (const [name, script] of Object.entries(tools)) {
    node.write(`${folder}/${name}`, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }
  return { PATH: `${folder}:${NODE_PATH}` };
}

/** What Ubuntu's `ip` does on Linux 6.14 and later, when it is asked for the details of a VXLAN device. */
export const UBUNTU_IP = Object.fromEntries(
  Object.entries({
    "garbles a VXLAN's details": String.raw`"$ip" "$@" | sed -E 's/("id":|vxlan id )[0-9]+/&fan-map /'`,
    "crashes on a VXLAN's details": "kill -SEGV $$",
  }).map(([fault, script]) => [
    fault,
    `ip=${findProgram("ip")}
     case " $* " in *" -d "*) if "$ip" "$@" | grep -q vxlan; then ${script}; exit; fi ;; esac
     exec "$ip" "$@"`,
  ]),
);

/** A command to run a caller under, so that it finds none of these programs. */
export const withoutTools = (...names) => [
  "unshare",
  "-m",
  "sh",
  "-ec",
  `for name in ${names.join(" ")}; do while file=$(command -v $name); do mount --bind /dev/null $file; hash -r; done; done; exec "$@"`,
  "sh",
];

/** An ADD that has to succeed. Resolves to the sandbox, with its addresses and what the plugin logged. */
export async function startPod(network, name, options) {
  const sandbox = await makeSandbox(network.node, name, options);
  const { address, addresses, stdout, stderr } = await network.call("ADD", sandbox, options);
  assert.ok(address, stdout + stderr);
  return { ...sandbox, address, addresses, log: stderr };
}

/** A pod that died with no DEL. */
export async function leak(network, name, options) {
  const sandbox = await startPod(network, name, options);
  await deleteNetns(network.node, sandbox);
  return sandbox;
}

export const leased = (network) => Object.keys(network.leases());

export const DUAL_STACK = (count) => ({
  ranges: [
    [{ subnet: "10.1.0.0/24", rangeStart: "10.1.0.2", rangeEnd: `10.1.0.${count + 1}` }],
    [{ subnet: "fd00::/64", rangeStart: "fd00::2", rangeEnd: `fd00::${(count + 1).toString(16)}` }],
  ],
});

/** Spares each IPv6 address the second or two of duplicate detection. */
export const skipDad = (node, { netns } = { netns: "/proc/1/ns/net" }) =>
  runIn(node, { netns }, "cd /proc/sys/net/ipv6/conf; echo 0 >all/accept_dad; echo 0 >default/accept_dad");

/** Resolves to the call's answer, with the lines that strace wrote of it. */
export async function traced(network, command, sandbox, syscalls, options) {
  const wrap = ["strace", "-f", "-qq", "-o", "/run/trace", "-e", `trace=${syscalls}`];
  const answer = await network.call(command, sandbox, { ...options, direct: true, wrap });
  assert.equal(answer.status, 0, answer.stdout + answer.stderr);
  const trace = network.node.read("/run/trace");
  const [, ...children] = Array.from(trace.matchAll(/execve\("([^"]+)"/g), ([, program]) => program);
  return { ...answer, trace, children };
}
