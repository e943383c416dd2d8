// Any other network: the one file that the operator names is both the live config and the one that lasts.
import path from "node:path";
import { configFolders, readConflist } from "../../platform/conflists.ts";
import { existsOnNode, targetOf } from "../../platform/node-files.ts";
import { K3S_HOME, KUBELET_PODS, MICROK8S_HOME } from "../../host/known-paths.ts";
import { folderForConflist } from "./find-folder.ts";
import { refusal, type Site } from "./site.ts";
import { switchOff, switchOn } from "./switch-file.ts";

/** Each of these platforms rewrites the conflist of this name. */
const HOMES = [
  { platform: "microk8s", home: MICROK8S_HOME, rewritten: "flannel.conflist" },
  { platform: "k3s", home: K3S_HOME, rewritten: "10-flannel.conflist" },
] as const;

/** The platform that writes this file at each start, by whatever links it is reached. */
export function rewriterOf(root: string, file: string): "microk8s" | "k3s" | undefined {
  const folder = targetOf(root, path.dirname(file));
  const isIn = (home: string): boolean => folder.startsWith(`${targetOf(root, home)}/`);
  return HOMES.find(({ home, rewritten }) => isIn(home) && path.basename(file) === rewritten)?.platform;
}

function stepsIfRewritten(root: string, file: string): string[] {
  const owner = rewriterOf(root, file);
  return owner ? [`${owner} rewrites this file at each start. For a change that lasts, run install ${owner}.`] : [];
}

/** Elsewhere the folder may be podman's, which takes each network by its name. */
function isForKubernetes(root: string, file: string): boolean {
  const hasFlannel = readConflist(root, file).value?.plugins.some(({ type }) => type === "flannel") ?? false;
  const isRuntimes = configFolders().some((folder) => targetOf(root, folder) === targetOf(root, path.dirname(file)));
  return isRuntimes && (hasFlannel || existsOnNode(root, path.dirname(KUBELET_PODS)));
}

export function conflistSite(root: string, file: string): Site {
  const ifAbsent = root === "/" ? "check the path" : `give its path on the node, without ${root} in front`;
  return {
    platform: "conflist",
    takesName: false,
    live: file,
    takesFirstConfig: isForKubernetes(root, file),
    pluginFolder: async () => {
      if (!existsOnNode(root, file)) throw refusal(`${file} does not exist`, ifAbsent);
      return folderForConflist(root, file);
    },
    planInstall: (settings) => ({
      edits: [switchOn(root, file, settings, ifAbsent)],
      steps: stepsIfRewritten(root, file),
    }),
    planUninstall: (past) => {
      const edit = switchOff(root, file, past);
      if (edit.before === undefined && !(file in past.originals)) throw refusal(`${file} does not exist`, ifAbsent);
      return { edits: [edit], steps: [] };
    },
  };
}
