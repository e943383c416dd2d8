// Packs the bundle and a Node binary into one file.
import fs from "node:fs";
import path from "node:path";
// pkg's own command downloads a base and drops seaConfig. This entry takes both, which is why pkg is pinned.
import seaModule from "@yao-pkg/pkg/lib-es5/sea.js";
import { PROJECT } from "./bundle.ts";

/** Debian's and conda-forge's Node link libraries of their own, so the base is the npm registry's build. */
export function baseNode(): string {
  const base = process.env.HOST_LOCAL_GC_NODE ?? path.join(PROJECT, `node_modules/node-linux-${process.arch}/bin/node`);
  if (!fs.existsSync(base))
    throw new Error(`there is no Node at ${base}; run npm ci, or name one in HOST_LOCAL_GC_NODE`);
  return path.resolve(base);
}

export async function packExecutable(bundleFile: string, output: string): Promise<void> {
  const seaConfig = {
    disableExperimentalSEAWarning: true,
    useSnapshot: true,
    useCodeCache: false,
    // Ignores the NODE_OPTIONS that the runtime passes down.
    execArgvExtension: "none",
  };
  const draft = `${output}.${process.pid}.draft`;
  const target = { nodeRange: "node24", platform: "linux", arch: process.arch, output: draft };
  await seaModule.default(bundleFile, { nodePath: baseNode(), seaConfig, targets: [target as never] });
  fs.chmodSync(draft, 0o755);
  // By rename, so that a copy that is running is not disturbed.
  fs.renameSync(draft, output);
}
