// Real Nomad on its built-in bridge network, switched as docs/runtimes.md says.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { answersPing } from "../containerd/flannel-node.js";
import { succeed } from "../install/layouts.js";
import { PLUGIN_FOLDER } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { addressOwners, TestNetwork } from "../testbed/network.js";
import { bootNode, until } from "../testbed/node.js";
import { partPath } from "../testbed/parts.js";

const NOMAD = partPath("nomad", "bin/nomad");
const STATE = "/var/lib/nomad";

// The update check, those fingerprints and the search for Consul would call other addresses.
const AGENT = `
data_dir = "${STATE}"
bind_addr = "127.0.0.1"
disable_update_check = true
advertise {
  http = "127.0.0.1"
  rpc = "127.0.0.1"
  serf = "127.0.0.1"
}
consul {
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}
server {
  enabled = true
  bootstrap_expect = 1
}
client {
  enabled = true
  servers = ["127.0.0.1"]
  network_interface = "lo"
  cpu_total_compute = 2000
  cni_path = "${PLUGIN_FOLDER}"
  bridge_network_subnet = "10.1.42.0/29"
  options {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }
}
plugin "raw_exec" {
  config {
    enabled = true
  }
}
`;

const JOB = `
job "sleepers" {
  group "sleeper" {
    count = 5
    network {
      mode = "bridge"
    }
    task "sleep" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args = ["9999"]
      }
      resources {
        cpu = 10
        memory = 32
      }
      logs {
        disabled = true
      }
    }
  }
}
`;

test(
  "Nomad's allocations get the addresses that a crash left leased",
  needs("root", "plugins", "tools", "nomad"),
  async (t) => {
    const node = await bootNode(t);
    const network = new TestNetwork(node, { name: "nomad", dataDir: "/var/run/cni" });
    const nomad = (...args) => node.sh('CHECKPOINT_DISABLE=1 "$@"', NOMAD, ...args);
    const api = async (path) => JSON.parse(await node.sh('busybox wget -qO- "$1"', `http://127.0.0.1:4646/v1/${path}`));
    const eventually = (what, check) =>
      until(what, async () => (await check().catch(() => false)) || sleep(500, false), 90).catch((error) =>
        assert.fail(`${error.message}\n${node.read("/var/log/nomad.log").slice(-5000)}`),
      );

    /** Resolves to the IDs of the job's allocations, once each has an address of its own. */
    async function startAgentAndJob() {
      await node.start("sh", ["-c", 'exec "$0" agent -config /run/agent.hcl >/var/log/nomad.log 2>&1', NOMAD]);
      await eventually("the client", async () => (await api("nodes"))[0].Status === "ready");
      await nomad("job", "run", "-detach", "/run/job.hcl");
      const ids = await eventually("five allocations to run", async () => {
        const running = (await api("allocations")).filter(({ ClientStatus }) => ClientStatus === "running");
        return running.length === 5 && running.map(({ ID }) => ID).sort();
      });
      const leases = Object.entries(network.leases()).map(([address, text]) => [address, [text.split("\r\n")[0]]]);
      assert.deepEqual(leases.flatMap(([, id]) => id).sort(), ids);
      assert.deepEqual(await addressOwners(node), Object.fromEntries(leases));
      for (const [address] of leases) assert.ok(await answersPing(node, address), address);
      return ids;
    }

    /** Nomad and its tasks die and its state is lost, so no DEL ever comes. */
    async function crash() {
      await node.killAll((program) => /\/(nomad|sleep)$/.test(program));
      await node.sh('ip -all netns delete; mv "$1" "$(mktemp -d -p /var/tmp)"', STATE);
      assert.equal(Object.keys(network.leases()).length, 5);
    }

    const reclaims = async () =>
      (await node.commandJson("history")).networks[0].events.filter(({ event }) => event === "reclaim").length;

    node.write("/run/agent.hcl", AGENT);
    node.write("/run/job.hcl", JOB);
    await startAgentAndJob();
    await crash();

    // First host-local's leases, then the plugin's own.
    await succeed(node, "install", "--as-host-local", "--cni-bin-dir", PLUGIN_FOLDER);
    await startAgentAndJob();
    assert.equal(await reclaims(), 5);
    await crash();
    await startAgentAndJob();
    assert.equal(await reclaims(), 10);
    assert.deepEqual(Object.values(await network.states()), Array(5).fill("alive"));

    await nomad("job", "stop", "-detach", "sleepers");
    await eventually("DEL to free every lease", async () => Object.keys(network.leases()).length === 0);
  },
);
