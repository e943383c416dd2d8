// Runs while the executable is built. The start-up snapshot keeps the code that has run, already compiled.
import fs from "node:fs";
import { runPlugin } from "../../src/cni/plugin.ts";
import { sleep } from "../../src/host/clock.ts";
import { forgetSelf } from "../../src/host/proc/identity.ts";
import { openSweepHost, type SweepHost } from "../../src/host/sweep-host.ts";
import type { Sweeper } from "../../src/host/sweeper-process.ts";
import { HEARTBEAT_SECONDS } from "../../src/store/lock/lock-owner.ts";
import { tryLock } from "../../src/store/lock/lock.ts";
import { storePaths } from "../../src/store/paths.ts";
import { serveRequest } from "../../src/sweep/sweeper.ts";
import { dropCompiledCode, rehearseNodeStart } from "./node-internals.ts";

const NAME = "warm-up";
const KEYS = { sticky: true, reuse: "longest-idle" };

/** The first ADD makes an inventory, which has no business with the machine that builds. It is made in this process. */
function emptyNode(): SweepHost {
  const scan = { processes: [], threads: new Map(), problem: undefined, wordsProblem: undefined };
  const host: SweepHost = {
    ...openSweepHost(),
    scanProcesses: () => Promise.resolve(scan),
    addressesSeenBy: () => Promise.resolve(new Map()),
    findNetnsHolders: () => Promise.resolve({ holders: [], problem: undefined }),
    nodeLinks: () => Promise.resolve([]),
    readCache: () => ({ entries: [], chainedDels: new Map(), problems: new Map() }),
    criSocketsOf: () => [],
    removeAbandonedProbes: () => Promise.resolve(),
    // A snapshot cannot hold a socket.
    isNodeAddress: () => false,
    forgetNeighbours: () => Promise.resolve(),
    startSweeper({ input }) {
      const sweeper: Sweeper = {
        result: undefined,
        ended: serveRequest(host, input, (message) => (sweeper.result = message)),
      };
      return sweeper;
    },
  };
  return host;
}

export async function warmUp(): Promise<void> {
  const dataDir = fs.mkdtempSync(`${process.env.TMPDIR ?? "/tmp"}/host-local-gc-`);
  const netns = fs.openSync("/proc/self/ns/net", "r");
  const ranges = [[{ subnet: "192.0.2.0/24" }], [{ subnet: "2001:db8::/64" }]];
  const ipam = { dataDir, ranges, probe: "never", routes: [{ dst: "0.0.0.0/0", gw: "192.0.2.1" }] };
  const call = async (command: string, id: string, keys?: object): Promise<void> => {
    const env = {
      CNI_COMMAND: command,
      CNI_CONTAINERID: id,
      CNI_NETNS: `/proc/self/fd/${netns}`,
      CNI_IFNAME: "eth0",
      CNI_PATH: "/",
      CNI_ARGS: `IgnoreUnknown=1;K8S_POD_NAME=${id};K8S_POD_INFRA_CONTAINER_ID=${id}`,
    };
    const config = JSON.stringify({ cniVersion: "1.0.0", name: NAME, type: "bridge", ipam: { ...ipam, ...keys } });
    const answer = await runPlugin({ env, readStdin: () => config, host: emptyNode(), log: () => undefined });
    if (answer.exitCode !== 0) throw new Error(`the plugin fails its warm-up: ${answer.stdout}`);
  };
  try {
    // It sweeps, which few calls do.
    await call("ADD", "first");
    dropCompiledCode();
    rehearseNodeStart();
    // So that learning it again is compiled too.
    forgetSelf();
    await call("ADD", "a");
    await call("ADD", "b", KEYS);
    // So that waiting for the lock is warmed too.
    const lock = tryLock(storePaths("/", { dataDir, name: NAME }).storeLock);
    void sleep(0.02).then(() => lock?.release());
    await call("DEL", "a");
    await call("ADD", "a", KEYS);
  } finally {
    fs.closeSync(netns);
    fs.rmSync(dataDir, { recursive: true });
    forgetSelf();
  }
  // Node remembers when its next timer is due, even a cancelled one. Frozen in the snapshot, that date would keep
  // any later timer from being scheduled, so the lock's cancelled heartbeats and the ADD's
  // wait for its sweep have to fall due first.
  await sleep(2 * HEARTBEAT_SECONDS);
}
