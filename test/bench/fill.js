// Runs on a test node: gives leases to the namespaces pod<FROM> to pod<TO - 1>, without a process start for each.
import { runPlugin } from "../../src/cni/plugin.ts";
import { openHost } from "../../src/host/host.ts";
import { podEnvironment } from "./pods.js";

const [config, from, to] = process.argv.slice(2);
for (let index = Number(from); index < Number(to); index++) {
  const env = podEnvironment("ADD", `pod${index}`);
  const { exitCode, stdout } = await runPlugin({ env, readStdin: () => config, host: openHost(), log: console.error });
  if (exitCode !== 0) throw new Error(stdout);
}
