// Our parsers, on damaged copies of real input.
import assert from "node:assert/strict";
import fs from "node:fs";
import net from "node:net";
import { test } from "node:test";
import fc from "fast-check";
import { collapseIPv6Number, IPv6 } from "ip-num";
import { formatAddress, parseAddress } from "../../src/core/address.ts";
import { parseJson } from "../../src/core/text.ts";
import { parseCacheEntry } from "../../src/host/runtime/cni-cache.ts";
import { parseSandboxIds } from "../../src/host/runtime/cri-reply.ts";
import * as proc from "../../src/host/proc/parsers.ts";
import { frame } from "../testbed/grpc.js";
import { IS_SOAK, needs, SEED } from "../testbed/needs.js";
import { CACHE_FOLDER, deleteNetns, makeSandbox, parseAnswer, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";
import { startStandInRuntime } from "../testbed/stand-in-runtime.js";
import { simulatedNodes } from "./model/simulated/node.js";

const runs = (size) => ({ seed: SEED, numRuns: IS_SOAK ? 30 * size : size / 2 });
const CODES = [1, 3, 4, 5, 6, 7, 11, 50, 100, 101, 102, 103, 104];

/** A fuzzer whose inputs all fail the first check tests only that check. Report the share that passes, and hold it up. */
function countPassing(t, check, leastPercent) {
  let [inputs, passed] = [0, 0];
  return {
    count(hasPassed) {
      inputs++;
      if (hasPassed) passed++;
    },
    report() {
      const percent = Math.round((100 * passed) / inputs);
      t.diagnostic(`${percent}% of ${inputs} inputs got past the first check: ${check}`);
      assert.ok(percent >= leastPercent, `only ${percent}% got past the first check: ${check}`);
    },
  };
}

const TOKENS = [
  "",
  "\0",
  "\n",
  '"',
  "\\",
  "{",
  "}",
  "[",
  "]",
  ":",
  ",",
  ";",
  "=",
  "/",
  "-",
  " ",
  ")",
  "null",
  "-1",
  "1e999",
  "9".repeat(30),
  "__proto__",
  "\ud800",
  "é",
  "::",
  "@",
];
const splice = fc.record({
  at: fc.noBias(fc.nat(9999)),
  length: fc.constantFrom(0, 1, 1, 3, 40, 9999),
  text: fc.oneof(fc.constantFrom(...TOKENS), fc.string({ maxLength: 4 })),
});
const damage = fc.array(splice, { minLength: 1, maxLength: 3 });

function damaged(sample, splices) {
  return splices.reduce((text, { at, length, text: inserted }) => {
    const start = Math.floor((at / 10_000) * text.length);
    return text.slice(0, start) + inserted + text.slice(start + length);
  }, sample);
}

/** Still JSON, with one value replaced. */
function withOddValue(sample, position, value) {
  let count = 0;
  JSON.stringify(sample, (_, each) => (count++, each));
  let index = 0;
  return JSON.stringify(sample, (_, each) => (index++ === position % count ? value : each));
}

/** Still JSON of the same shape, with one digit of a value changed. */
function withOtherDigit(sample, position, digit) {
  const text = JSON.stringify(sample);
  const digits = [...text.matchAll(/\d/g)];
  const { index } = digits[position % digits.length];
  return text.slice(0, index) + digit + text.slice(index + 1);
}

const spoiled = (sample) =>
  fc.oneof(
    fc.tuple(fc.noBias(fc.nat()), fc.nat(9)).map((parts) => withOtherDigit(sample, ...parts)),
    damage.map((splices) => damaged(JSON.stringify(sample), splices)),
    fc
      .tuple(fc.nat(), fc.oneof(fc.jsonValue(), fc.constantFrom(...TOKENS)))
      .map(([position, value]) => withOddValue(sample, position, value)),
  );

const CONFIG = {
  cniVersion: "1.1.0",
  name: "pods",
  ipam: {
    ranges: [[{ ...rangeOf(9), gateway: "10.1.0.1" }], [{ subnet: "fd00::/64" }]],
    routes: [{ dst: "::/0", gw: "fd00::1", mtu: 1400 }],
    exclude: ["10.1.0.3-10.1.0.4", "fd00::/126"],
    onRequest: ["10.1.0.7"],
    reuse: "longest-idle",
    sticky: true,
    reclaim: "on",
    gracePeriod: 1,
    lockTimeout: 0,
  },
  runtimeConfig: { ips: ["fd00::9/64"] },
  prevResult: { ips: [{ address: "10.1.0.2/24" }] },
  "cni.dev/valid-attachments": [{ containerID: "a", ifname: "eth0" }],
};
const ARGS = "IgnoreUnknown=1;K8S_POD_NAME=web;K8S_POD_INFRA_CONTAINER_ID=a;IP=10.1.0.7/24";

// One part is spoiled at a time, so that the other does not hide it.
const spoiledConfig = spoiled(CONFIG).map((input) => ({ input }));
const spoiledArgs = damage.map((splices) => ({ args: damaged(ARGS, splices).replaceAll("\0", "") }));
const invocation = fc
  .tuple(
    fc.constantFrom("ADD", "ADD", "DEL", "CHECK", "GC", "STATUS"),
    fc.oneof(spoiledConfig, spoiledConfig, spoiledArgs),
  )
  .map(([command, spoilt]) => ({ command, input: JSON.stringify(CONFIG), args: ARGS, ...spoilt }));
const envOf = ({ command, args }) => ({
  CNI_COMMAND: command,
  CNI_CONTAINERID: "a",
  CNI_IFNAME: "eth0",
  CNI_NETNS: "/etc/passwd",
  CNI_PATH: "/opt",
  CNI_ARGS: args,
});

const CALL_CHECK = "the config and CNI_ARGS are valid";

/** Returns whether the call was valid. */
function assertAnswered({ status, stdout, stderr = "" }) {
  const { error } = parseAnswer({ status, stdout });
  assert.ok(status === 0 || (status === 1 && CODES.includes(error.code) && error.msg), stdout + stderr);
  assert.doesNotMatch(stderr, /\n +at /);
  return ![1, 4, 6, 7].includes(error?.code);
}

test("any config and CNI_ARGS get a result or a CNI error", async (t) => {
  const node = (await simulatedNodes())();
  t.after(() => node.close());
  // The scratch folder is the node's root, wherever the config puts dataDir.
  const caller = { root: node.dataDir };
  const passing = countPassing(t, CALL_CHECK, 40);
  const property = fc.asyncProperty(invocation, async (call) => {
    passing.count(assertAnswered(await node.plugin.call(node.world, caller, envOf(call), call.input)));
  });
  await fc.assert(property, runs(5000));
  passing.report();
});

test("the same through the executable", needs(), async (t) => {
  const node = await bootNode(t);
  const passing = countPassing(t, CALL_CHECK, 25);
  const property = fc.asyncProperty(invocation, async (call) => {
    const answer = await node.run("/opt/cni/bin/host-local-gc", [], { env: envOf(call), input: call.input });
    passing.count(assertAnswered(answer));
  });
  await fc.assert(property, runs(60));
  passing.report();
});

test(
  "damaged records, cache entries and logs spoil one lease's evidence, not the sweep",
  needs("plugins"),
  async (t) => {
    const network = new TestNetwork(await bootNode(t), { ...rangeOf(3), via: "bridge" });
    const { node, home } = network;
    const theirs = await network.addSandbox("theirs", { type: "host-local", cached: true });
    const [ours, dead] = [
      await network.addSandbox("ours", { cached: true }),
      await network.addSandbox("dead", { cached: true }),
    ];
    await deleteNetns(node, dead);
    const heir = await makeSandbox(node, "heir");
    await node.sh("cp -a /var/lib/cni /var/tmp/before");
    const files = [
      `${home}/records`,
      `${home}/records`,
      `${home}/events`,
      ...[theirs, ours].map(({ id }) => `${CACHE_FOLDER}/pods-${id}-eth0`),
      `${network.folder}/last_reserved_ip.0`,
    ];

    const passing = countPassing(t, "the damaged file still has a line of JSON", 25);
    const property = fc.asyncProperty(fc.constantFrom(...files), damage, async (file, splices) => {
      await node.sh("rm -rf /var/lib/cni; cp -a /var/tmp/before /var/lib/cni");
      const text = damaged(node.read(file), splices);
      fc.pre(!/^host-local-gc records (?!1\b)\d/.test(text));
      node.write(file, text);
      passing.count([text, ...text.split("\n")].some((line) => parseJson(line.slice(line.indexOf("{")))));
      assert.equal(await network.add(heir, { direct: true }), dead.address);
      for (const { id, address } of [theirs, ours]) assert.equal(network.leases()[address], `${id}\r\neth0`);
      assert.equal((await node.command("history")).status, 0);
    });
    await fc.assert(property, runs(40));
    passing.report();
  },
);

test("a cache entry is read whole or not at all", (t) => {
  const config = Buffer.from(JSON.stringify({ plugins: [{ type: "portmap" }] })).toString("base64");
  const entry = {
    kind: "cniCacheV1",
    containerId: "a",
    ifName: "eth0",
    networkName: "pods",
    config,
    cniArgs: [["K8S_POD_NAME", "web"]],
    capabilityArgs: { portMappings: [{ hostPort: 80 }] },
    result: { interfaces: [{ name: "eth0", sandbox: "/run/netns/a" }], ips: [{ address: "10.1.0.2/24" }] },
  };
  assert.equal(parseCacheEntry(JSON.stringify(entry), "pods", 0).chainedDels[0].type, "portmap");
  const passing = countPassing(t, "it is an entry of this network", 40);
  const property = fc.property(spoiled(entry), (text) => {
    const parsed = parseCacheEntry(text, "pods", 0)?.sandbox;
    passing.count(parsed);
    return (
      parsed === undefined ||
      (typeof parsed.containerId === "string" && parsed.addresses.every((address) => net.isIP(address)))
    );
  });
  fc.assert(property, runs(5000));
  passing.report();
});

test("no /proc text makes its parser throw", needs(), async (t) => {
  const node = await bootNode(t);
  await makeSandbox(node, "a");
  await startStandInRuntime(node);
  await node.sh("for host in 1 2 3 4; do ip address add fd00::$host/64 dev lo; done");
  const parsers = {
    stat: proc.parseStat,
    mountinfo: proc.parseNetnsMounts,
    "net/fib_trie": proc.parseFibTrie,
    "net/if_inet6": proc.parseIfInet6,
    "net/dev": proc.parseLinkNames,
    "net/netlink": proc.parseKernelSocket,
    "net/unix": proc.parseListeningSockets,
    environ: (text) => proc.environmentValue(text, "PATH"),
  };
  for (const [file, parse] of Object.entries(parsers)) {
    const sample = fs.readFileSync(node.path(`/proc/1/${file}`), "utf8");
    assert.notEqual(parse(sample), undefined, file);
    const passing = countPassing(t, `${file} still gives a value`, 25);
    const hasValue = (parsed) => parsed !== undefined && parsed.length !== 0 && parsed.size !== 0;
    fc.assert(
      fc.property(damage, (splices) => passing.count(hasValue(parse(damaged(sample, splices))))),
      runs(2000),
    );
    passing.report();
  }
});

test("a process cannot pass for another by its name", () => {
  const property = fc.property(
    fc.string({ unit: fc.constantFrom(")", " ", "(", "\n", "Z", "1"), maxLength: 15 }),
    (name) => {
      assert.deepEqual(proc.parseStat(`7 (${name}) S 3 ${"0 ".repeat(15)}2 0 99 0\n`), {
        pid: 7,
        state: "S",
        parent: 3,
        threads: 2,
        start: 99,
      });
    },
  );
  fc.assert(property, runs(2000));
});

test("a CRI reply is read whole or refused: never as a shorter list", (t) => {
  const ids = fc.array(fc.stringMatching(/^[0-9a-f]{64}$/), { minLength: 1, maxLength: 5 });
  const field = fc.record({ 5: fc.nat(), 7: fc.string() }).map((fields) => frame(fields).subarray(5));
  const passing = countPassing(t, "the reply with noise after it is well formed", 40);
  const property = fc.property(ids, fc.nat(), fc.oneof(fc.uint8Array(), field), (listed, cut, noise) => {
    const reply = frame({
      1: listed.map((id) => ({ 1: id, 2: { 1: "name" }, 3: 1, 4: 2 ** 50 })),
      9: "a field of the future",
    });
    assert.deepEqual(parseSandboxIds(reply), listed);
    assert.throws(() => parseSandboxIds(reply.subarray(0, cut % reply.length)));
    const noisy = Buffer.concat([reply, noise]);
    noisy.writeUInt32BE(noisy.length - 5, 1);
    try {
      assert.deepEqual(parseSandboxIds(noisy).slice(0, listed.length), listed);
      passing.count(true);
    } catch (error) {
      assert.equal(error.constructor, Error);
      passing.count(false);
    }
  });
  fc.assert(property, runs(3000));
  passing.report();
});

test("addresses are read as Node's net module does, and written as ip-num does", (t) => {
  const passing = countPassing(t, "it is an address", 50);
  const text = fc.oneof(
    fc.ipV4(),
    fc.ipV6(),
    fc.tuple(fc.oneof(fc.ipV4(), fc.ipV6()), damage).map((parts) => damaged(...parts)),
  );
  const property = fc.property(text, (written) => {
    const address = parseAddress(written);
    assert.equal(address !== undefined, net.isIP(written) !== 0 && !written.includes("%"), written);
    passing.count(address);
    if (address?.family !== 6) return;
    const expected = new IPv6(written);
    assert.equal(address.value, expected.getValue());
    assert.equal(formatAddress(address), collapseIPv6Number(expected.toString()));
  });
  fc.assert(property, runs(5000));
  passing.report();
});
