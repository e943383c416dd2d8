// On real containerd, pods start and stop while plugins and sweepers are killed, the runtime is stopped and the leases are
// deleted. After each round no address has two owners, and every running pod answers a ping.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { answersPing, flannelNode, needsContainerd, OURS } from "../containerd/flannel-node.js";
import { SEED } from "../testbed/needs.js";
import { addressOwners, DATA_DIR } from "../testbed/network.js";

const ROUNDS = Number(process.env.ROUNDS ?? 90);
const PODS_PER_ROUND = 6;
/** The range has 29 addresses, so every address is reused many times. */
const MOST_RUNNING = 18;

const anyRound = fc.record({
  before: fc.constantFrom(
    "nothing",
    "nothing",
    "nothing",
    "kill some pods",
    "kill some pods",
    "restart",
    "stop",
    "rm -rf",
  ),
  meanwhile: fc.constantFrom("nothing", "kill plugins", "kill sweepers", "kill sweepers", "rm files", "rm directory"),
  delay: fc.nat(400),
  stops: fc.nat(5),
  hasHostPort: fc.boolean(),
});

class Chaos {
  running = [];
  counts = { starts: 0, "failed starts": 0, "plugins killed": 0, "sweepers killed": 0, pings: 0 };

  constructor(setup) {
    Object.assign(this, setup);
  }

  async before(what) {
    const { node, containerd } = this;
    if (what === "kill some pods" && this.running.length > 0) {
      await containerd.deleteBehindCri(...this.running.splice(0, 3));
    }
    // Until it restarts, the runtime still lists the pods that were killed behind its back.
    if (what === "restart" || what === "kill some pods") await containerd.restart();
    if (what === "rm -rf") await node.run("rm", ["-rf", DATA_DIR]);
    if (what !== "stop" || this.running.length === 0) return;
    await containerd.stopLikeMicrok8s();
    await containerd.start();
    this.running = [];
  }

  plugins() {
    const isPlugin = (pid) => {
      try {
        return this.node.read(`/proc/${pid}/cmdline`).startsWith("/opt/cni/bin/host-local-gc");
      } catch {
        return false;
      }
    };
    return this.node
      .list("/proc")
      .filter((pid) => /^\d+$/.test(pid) && isPlugin(pid))
      .map(Number);
  }

  async meanwhile(what, delay, isOver) {
    await sleep(delay);
    if (what === "rm files") await this.node.run("sh", ["-c", 'rm -f "$0"/10.*', this.network.folder]);
    if (what === "rm directory") await this.node.run("rm", ["-rf", this.network.folder]);
    const victims = { "kill plugins": "plugins", "kill sweepers": "sweepers" }[what];
    for (let kills = 0; victims && kills < 2 && !isOver(); await sleep(10)) {
      const [pid] = victims === "plugins" ? this.plugins() : this.node.sweepers();
      if (!pid || !(await this.node.kill(pid))) continue;
      kills++;
      this.counts[`${victims} killed`]++;
    }
  }

  async start(name, hostPort, mayFail) {
    try {
      this.running.push(await this.containerd.runPod(name, { hostPort }));
      this.counts.starts++;
    } catch (error) {
      // Only the kill of its own plugin may cost a pod its start.
      if (!mayFail || /no IP addresses/.test(error.message)) throw error;
      this.counts["failed starts"]++;
    }
  }

  async round(number, { before, meanwhile, delay, stops, hasHostPort }) {
    await this.before(before);
    const stopping = this.running.splice(0, Math.max(stops, this.running.length + PODS_PER_ROUND - MOST_RUNNING));
    const mayFail = meanwhile === "kill plugins";
    const starts = Array.from({ length: PODS_PER_ROUND }, (_, index) =>
      this.start(`pod-${number}-${index}`, hasHostPort && index === 0 ? 10_000 + number : undefined, mayFail),
    );
    // The kubelet tries a failed stop again.
    const stop = (pod) => this.containerd.removePod(pod).catch(() => sleep(500).then(() => stop(pod)));
    let isOver = false;
    const work = Promise.all([...starts, ...stopping.map(stop)]).finally(() => (isOver = true));
    await Promise.all([work, this.meanwhile(meanwhile, delay, () => isOver)]);
  }

  async check(what) {
    const owners = await addressOwners(this.node);
    for (const { name, address, netns } of this.running) {
      assert.deepEqual(owners[address], [netns.split("/").at(-1)], `${what}: the owners of ${name}'s ${address}`);
      if (!(await answersPing(this.node, address))) {
        const links = await this.node.sh(
          'ip neigh show "$1"; ip link show cni0; nsenter --net="$2" sh -c "ip addr; ip neigh"',
          address,
          netns,
        );
        assert.fail(`${what}: ${name} does not answer at ${address}\n${links}`);
      }
      this.counts.pings++;
    }
  }
}

test("pods start and stop in chaos, and each keeps an address of its own", needsContainerd("containerd"), async (t) => {
  const chaos = new Chaos(await flannelNode(t, "containerd", { ipam: OURS, subnet: "10.1.42.1/27" }));
  for (const [number, round] of fc.sample(anyRound, { seed: SEED, numRuns: ROUNDS, unbiased: true }).entries()) {
    await chaos.round(number, round);
    await chaos.check(`round ${number}, ${JSON.stringify(round)}`);
  }
  t.diagnostic(JSON.stringify(chaos.counts));
  assert.ok(chaos.counts["plugins killed"] > 0 && chaos.counts["sweepers killed"] > 0);

  await chaos.before("restart");
  assert.equal((await chaos.node.command("sweep")).status, 0);
  assert.deepEqual(Object.keys(chaos.network.leases()), chaos.running.map(({ address }) => address).sort());
});
