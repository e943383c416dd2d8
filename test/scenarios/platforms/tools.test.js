// The tools that platforms put first on their runtime's PATH.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFrees, assertKeeps } from "../../testbed/assertions.js";
import { needs } from "../../testbed/needs.js";
import { addressOwners, rangeOf, startProcessIn } from "../../testbed/network.js";
import { findProgram } from "../../testbed/parts.js";
import { STAND_IN_SOCKET, startStandInRuntime } from "../../testbed/stand-in-runtime.js";
import { bootNetwork, giveOwnStack, leak, startPod, toolsFirstOnPath, UBUNTU_IP } from "../stage/node.js";

const options = needs("plugins", "tools");

/** JSON for links and addresses alone, and no way to make the kernel ask for a neighbour. */
const IP_4_15 = `
case "$*" in
  -j*addr* | -j*link*) ;;
  -j*) shift ;;
  *-batch*)
    lines=$(cat)
    case $lines in *" use"*) echo 'Error: either "to" is duplicate, or "use" is a garbage.' >&2; exit 255 ;; esac
    echo "$lines" | ${findProgram("ip")} "$@"; exit ;;
esac
exec ${findProgram("ip")} "$@"`;

const IP_4_9 = `
case $1 in -j*) echo "Option \\"$1\\" is unknown, try \\"ip -help\\"." >&2; exit 255 ;; esac
${IP_4_15}`;

const TOOL_SETS = {
  "BusyBox's tools": async (node) => {
    await node.sh("mkdir /run/small; busybox --install -s /run/small");
    return { PATH: "/run/small" };
  },
  "iproute2 4.15": (node) => toolsFirstOnPath(node, "/run/old", { ip: IP_4_15 }),
  "an iproute2 with no JSON": (node) => toolsFirstOnPath(node, "/run/old", { ip: IP_4_9 }),
};

for (const [fault, ip] of Object.entries(UBUNTU_IP)) {
  TOOL_SETS[`an ip that ${fault}`] = async (node) => {
    await node.sh("ip link add flannel.1 up type vxlan id 1 dstport 8472");
    return toolsFirstOnPath(node, "/run/ubuntu", { ip });
  };
}

for (const [tools, install] of Object.entries(TOOL_SETS)) {
  test(`with ${tools} first on PATH, the dead and the ghosts go and the living stay`, options, async (t) => {
    const network = await bootNetwork(t, { ...rangeOf(3), via: "ptp", runtimeEndpoint: STAND_IN_SOCKET });
    const { node } = network;
    const env = await install(node);
    await startStandInRuntime(node);
    const living = await network.addSandbox("living", { env, cri: true });
    await startProcessIn(node, living);
    const ghost = await network.addSandbox("ghost", { env, cri: true });
    const dead = await leak(network, "dead", { env });

    const first = await assertFrees(network, dead.address, { env });
    const second = await assertFrees(network, ghost.address, { env, ipam: { gracePeriod: 0 } });
    assert.deepEqual(await addressOwners(node), {
      [living.address]: ["living"],
      [dead.address]: [first.name],
      [ghost.address]: [second.name],
    });
    assert.match((await assertKeeps(network, { env })).msg, /\(3 alive\)/);
  });
}

test("iproute2 4.15 is enough to ask a bridge", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(2), via: "bridge" });
  const { node } = network;
  await giveOwnStack(node, await network.addSandbox("own-stack"));
  await node.sh("rm -r /var/lib/cni");
  const env = TOOL_SETS["iproute2 4.15"](node);
  assert.equal((await startPod(network, "next", { env })).address, "10.1.0.3");
});
