// kube-flannel's pod copies its conflist from a ConfigMap at each start, so the executable takes the name host-local.
import { PROGRAM } from "../../core/versions.ts";
import { PLATFORMS } from "../../host/known-paths.ts";
import { configFilesIn, flannelConfigMapFiles, readConflist } from "../../platform/conflists.ts";
import { fileNamesOurs } from "../plugin-users.ts";
import { folderForConflist } from "./find-folder.ts";
import type { Site } from "./site.ts";
import { settingsInFile, switchOff } from "./switch-file.ts";

const { configFolder } = PLATFORMS.flannel;
const USUAL_CONFLIST = `${configFolder}/10-flannel.conflist`;

function findConflist(root: string): string | undefined {
  const hasFlannel = (file: string): boolean =>
    readConflist(root, file).value?.plugins.some(({ type }) => type === "flannel") ?? false;
  return configFilesIn(root, configFolder).find((file) => file === USUAL_CONFLIST || hasFlannel(file));
}

export const hasKubeFlannel = (root: string): boolean => findConflist(root) !== undefined;

export function kubeFlannelSite(root: string): Site {
  const live = findConflist(root) ?? USUAL_CONFLIST;
  const mounted = flannelConfigMapFiles(root, "cni-conf.json");
  const naming = mounted.filter((file) => fileNamesOurs(root, file));
  const mayName = naming.length > 0 || (mounted.length === 0 && fileNamesOurs(root, live));
  const step =
    `${naming.length > 0 ? "kube-flannel's ConfigMap still names" : "Check whether kube-flannel's ConfigMap names"} ` +
    `${PROGRAM}. Then a node that lacks the executable starts no pod. Take the name out of cni-conf.json, once no ` +
    "node needs it: kubectl -n kube-flannel edit configmap kube-flannel-cfg";
  const steps = mayName ? [step] : [];
  return {
    platform: "flannel",
    takesName: true,
    live,
    takesFirstConfig: true,
    pluginFolder: () => folderForConflist(root, live),
    // Earlier releases switched the live conflist.
    planInstall: (_, past) =>
      live in past.originals
        ? { edits: [switchOff(root, live, past)], carried: settingsInFile(root, live, past.setKeys), steps }
        : { edits: [], steps },
    planUninstall: (past) => ({ edits: [switchOff(root, live, past)], steps, outOfReach: naming }),
  };
}
