// Packs the bundle and a Node binary into one file.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { log } from "@yao-pkg/pkg/lib-es5/log.js";
// pkg's own command downloads a base and drops seaConfig. This entry takes both, which is why pkg is pinned.
import seaModule from "@yao-pkg/pkg/lib-es5/sea.js";
import { ownArchitecture, type Architecture } from "../architectures.ts";
import { baseNode } from "./base-node.ts";
import { dropBuiltinCache } from "./builtin-cache.ts";
import { commandsFileOf } from "./bundle.ts";
import { strippedCopy } from "./strip.ts";
import { PROJECT } from "../project.ts";
import type { Emulator } from "../debian/emulator.ts";
import { scratchFolder } from "../scratch.ts";
import { BUILDER_FLAGS } from "../snapshot/builder-flags.ts";

/** A plugin inherits the runtime's environment and limits, and has to start wherever host-local does. */
const START_ANYWHERE = [
  // OpenSSL ends the process over a mistake in the node's openssl.cnf. Nothing here uses TLS.
  "--openssl-config=/dev/null",
  // The compilers need memory that is written and then run, which MemoryDenyWriteExecute forbids. They also reserve
  // too much address space for a limit of 1 GiB.
  "--jitless",
  // With NODE_USE_ENV_PROXY set, Node ends the process over an HTTP_PROXY that is no URL.
  "--no-use-env-proxy",
];
const START_QUICKLY = [
  // Choosing a new hash seed and rehashing the snapshot with it is a quarter of the start-up time.
  "--no-rehash-snapshot",
  // A call is too short to gain from more helper threads, or from tuning a pattern that it runs once.
  "--v8-pool-size=1",
  "--no-regexp-peephole-optimization",
  // Nor does it make enough garbage to be worth collecting.
  "--min-semi-space-size=4",
  // Nobody attaches a debugger, and no module is loaded from disk.
  "--disable-sigusr1",
  "--no-global-search-paths",
];

const SEA_CONFIG = {
  disableExperimentalSEAWarning: true,
  useSnapshot: true,
  useCodeCache: false,
  // Ignores the NODE_OPTIONS that the runtime passes down.
  execArgvExtension: "none",
  execArgv: [...START_ANYWHERE, ...START_QUICKLY],
};
const assetsOf = (bundleFile: string): Record<string, string> => ({ commands: commandsFileOf(bundleFile) });
const SEA_FUSE = "NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2";

/** An older base ignores `execArgvExtension` without a word, so only a run can tell. */
function assertStarts([program, ...args]: readonly [string, ...string[]], base: string): void {
  const env = { NODE_OPTIONS: "--no-such-option" };
  const { status, stderr, error } = spawnSync(program, [...args, "--version"], { env, encoding: "utf8" });
  if (status === 0) return;
  const cause = error?.message ?? stderr.trim();
  throw new Error(`the executable made from ${base} does not start with NODE_OPTIONS set (${cause})`);
}

/** By rename, so that a copy that is running is not disturbed. */
async function writeByRename(output: string, write: (draft: string) => Promise<void> | void): Promise<void> {
  const draft = `${output}.${process.pid}.draft`;
  try {
    await write(draft);
    fs.renameSync(draft, output);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

export async function packExecutable(bundleFile: string, output: string): Promise<void> {
  const base = baseNode(ownArchitecture());
  // pkg has no setting that stops it from announcing each step. Its warnings still show.
  log.info = () => undefined;
  await writeByRename(output, async (draft) => {
    const target = { nodeRange: "node24", platform: "linux", arch: process.arch, output: draft };
    await seaModule.default(bundleFile, {
      nodePath: strippedCopy(base),
      seaConfig: { ...SEA_CONFIG, assets: assetsOf(bundleFile) },
      targets: [target as never],
    });
    dropBuiltinCache(draft);
    fs.chmodSync(draft, 0o755);
    assertStarts([draft], base);
  });
}

/**
 * A snapshot fits only the Node that made it, and pkg cannot run another architecture's, so its two steps are taken
 * here. Without an emulator this machine's Node prepares the script, and there is no snapshot.
 */
export async function packForeignExecutable(
  bundleFile: string,
  output: string,
  target: Architecture,
  emulator: Emulator | undefined,
): Promise<void> {
  const base = baseNode(target);
  const folder = scratchFolder();
  const [config, blob] = [path.join(folder, "sea.json"), path.join(folder, "sea.blob")];
  const useSnapshot = emulator !== undefined;
  const execArgv = useSnapshot ? SEA_CONFIG.execArgv : START_ANYWHERE;
  fs.writeFileSync(
    config,
    JSON.stringify({
      ...SEA_CONFIG,
      useSnapshot,
      execArgv,
      assets: assetsOf(bundleFile),
      main: bundleFile,
      output: blob,
    }),
  );
  const [program, ...args] = emulator ? [...emulator, base] : [baseNode(ownArchitecture())];
  execFileSync(program, [...args, ...BUILDER_FLAGS, "--experimental-sea-config", config], { stdio: "pipe" });
  await writeByRename(output, (draft) => {
    fs.copyFileSync(strippedCopy(base), draft);
    const postject = path.join(PROJECT, "node_modules/postject/dist/cli.js");
    const injection = [postject, draft, "NODE_SEA_BLOB", blob, "--sentinel-fuse", SEA_FUSE];
    execFileSync(process.execPath, injection, { stdio: "pipe" });
    if (!emulator) return;
    dropBuiltinCache(draft);
    assertStarts([...emulator, draft], base);
  });
}
