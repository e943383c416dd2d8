// All of src/ and its libraries as two CommonJS files: the plugin, and the commands that it loads on demand.
import path from "node:path";
import * as esbuild from "esbuild";
import { PROJECT } from "../project.ts";
import { nameBuild } from "../version.ts";

export const commandsFileOf = (bundleFile: string): string => bundleFile.replace(/\.cjs$/, ".commands.cjs");

const commandsOnDemand: esbuild.Plugin = {
  name: "commands-on-demand",
  setup(build) {
    build.onResolve({ filter: /^\.\/cli\/program\.ts$/ }, () => ({
      path: path.join(PROJECT, "build/executable/load-commands.ts"),
    }));
  },
};

/** esbuild copies a module of Node's, a getter for each export, into every file that imports it as a whole. */
const oneCopyOfNodeModules: esbuild.Plugin = {
  name: "one-copy-of-node-modules",
  setup(build) {
    build.onResolve({ filter: /^node:(fs|path)$/, namespace: "file" }, ({ kind, path: name }) =>
      kind === "import-statement" ? { path: name, namespace: "whole" } : undefined,
    );
    build.onLoad({ filter: /./, namespace: "whole" }, ({ path: name }) => ({
      contents: `export default require("${name}")`,
    }));
  },
};

/** `outfile` ends in .cjs. */
export async function bundle(outfile: string): Promise<esbuild.Metafile> {
  const { version, commit } = nameBuild();
  const { metafile } = await esbuild.build({
    absWorkingDir: PROJECT,
    entryPoints: [
      { in: "build/snapshot/entry.ts", out: path.parse(outfile).name },
      { in: "src/cli/program.ts", out: path.parse(commandsFileOf(outfile)).name },
    ],
    outdir: path.dirname(outfile),
    outExtension: { ".js": ".cjs" },
    plugins: [commandsOnDemand, oneCopyOfNodeModules],
    bundle: true,
    minify: true,
    metafile: true,
    platform: "node",
    target: "node20",
    format: "cjs",
    // The ES builds are the ones that can be bundled and trimmed.
    mainFields: ["module", "main"],
    // Node's own, for making the snapshot.
    external: ["internal/*"],
    legalComments: "none",
    // A start-up snapshot has `require` for Node's own modules, and no `import()`.
    supported: { "dynamic-import": false },
    // proper-lockfile loads both. signal-exit opens handles that a snapshot cannot hold, and graceful-fs
    // patches `fs`. We pass our own `fs`, and a lock whose owner has died is taken over at once.
    alias: { "signal-exit": "./build/executable/no-signal-exit.cjs", "graceful-fs": "node:fs" },
    define: { BUILD_VERSION: JSON.stringify(version), BUILD_COMMIT: JSON.stringify(commit) },
  });
  return metafile;
}
