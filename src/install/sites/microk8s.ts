// microk8s writes its conflist from a template at each start, so the template is the change that lasts.
// The name host-local would not last: each refresh of the snap links the stock plugins anew.
// Each revision of the snap has its own configs and plugins, and `snap revert` brings an older one's back.
import { readNodeFile } from "../../platform/conflists.ts";
import { messageOf } from "../../core/errors.ts";
import { bestEffort, listFolder, underRoot } from "../../host/files.ts";
import { existsOnNode, targetOf } from "../../platform/node-files.ts";
import { MICROK8S_HOME, PLATFORMS } from "../../host/known-paths.ts";
import { hasPlugin, HOST_LOCAL } from "../../platform/plugin-folders.ts";
import { MICROK8S_SNAP } from "../../platform/plugin-version.ts";
import type { Edit } from "../changes.ts";
import type { WantedSettings } from "../settings.ts";
import { platformsFolder } from "./find-folder.ts";
import { refusal, type Past, type Plan, type Site } from "./site.ts";
import { switchOff, switchOn } from "./switch-file.ts";

const CURRENT = `${MICROK8S_HOME}/current`;
const ARGS = `${CURRENT}/args`;
const TEMPLATE = `${ARGS}/flannel-template.conflist`;
const LIVE = `${PLATFORMS.microk8s.configFolder}/flannel.conflist`;
const FLANNEL_IS_OFF = `${CURRENT}/var/lock/no-flanneld`;
const MANIFESTS = [MICROK8S_SNAP, `/var/lib/snapd${MICROK8S_SNAP}`].map((snap) => `${snap}/meta/snap.yaml`);
const OLDEST_MINOR = 25;

export const hasMicrok8s = (root: string): boolean => existsOnNode(root, ARGS);

/** The same path in each other revision that has it. */
function inOtherRevisions(root: string, file: string): string[] {
  const revisions = listFolder(underRoot(root, MICROK8S_HOME)).filter((name) => /^x?\d+$/.test(name));
  return revisions
    .map((revision) => file.replace(CURRENT, `${MICROK8S_HOME}/${revision}`))
    .filter((other) => existsOnNode(root, other) && targetOf(root, other) !== targetOf(root, file));
}

const otherPluginFolders = (root: string): string[] =>
  inOtherRevisions(root, PLATFORMS.microk8s.pluginFolder).filter((folder) => hasPlugin(root, folder, HOST_LOCAL));

/** The configs that a start of microk8s can bring into use, also after `snap revert`. */
export const microk8sConfigs = (root: string): string[] =>
  [TEMPLATE, LIVE].flatMap((file) => [file, ...inOtherRevisions(root, file)]);

/** Returns what could not be checked. */
function checkSnap(root: string): string[] {
  const manifest = MANIFESTS.map((file) => bestEffort(() => readNodeFile(root, file))).find(Boolean) ?? "";
  if (/^confinement:\s*["']?strict/m.test(manifest)) {
    throw refusal(
      "this microk8s is a strict snap, and there is no telling from outside whether the plugin can run in it",
      "use a classic snap, or try the steps by hand in docs/microk8s.md on a node that you can spare",
    );
  }
  const minor = /^version:\s*["']?v?1\.(\d+)/m.exec(manifest)?.[1];
  if (minor === undefined) {
    return [
      `The version of microk8s could not be read. Check that it is 1.${OLDEST_MINOR} or newer: snap list microk8s`,
    ];
  }
  if (Number(minor) >= OLDEST_MINOR) return [];
  throw refusal(
    `microk8s 1.${minor} always calls host-local, whatever its conflist says`,
    `upgrade to 1.${OLDEST_MINOR} or newer with snap refresh, one minor version at a time`,
  );
}

function planInstall(root: string, settings: WantedSettings): Plan {
  if (existsOnNode(root, FLANNEL_IS_OFF)) {
    throw refusal(
      `this microk8s runs Calico or another network, not flannel (${FLANNEL_IS_OFF} exists)`,
      "Calico has its own IPAM and does not need this plugin; for another network that uses host-local, run install --as-host-local",
    );
  }
  const steps = checkSnap(root);
  const editsIn = (revision: string): Edit[] => {
    const [template, live] = [TEMPLATE.replace(CURRENT, revision), LIVE.replace(CURRENT, revision)];
    const files = existsOnNode(root, live) ? [template, live] : [template];
    return files.map((file) => switchOn(root, file, settings, `copy it from ${MICROK8S_SNAP}/default-args`));
  };
  const others = otherPluginFolders(root).flatMap((folder) => {
    const revision = folder.replace(/\/opt\/cni\/bin$/, "");
    try {
      return editsIn(revision);
    } catch (error) {
      steps.push(`After a snap revert to ${revision}, run install again. It is not switched: ${messageOf(error)}.`);
      return [];
    }
  });
  return { edits: [...editsIn(CURRENT), ...others], steps };
}

/** A refresh has copied the switch to other revisions, and a revert must not bring it back. */
function planUninstall(root: string, past: Past): Plan {
  const edits = [TEMPLATE, LIVE].flatMap((file) => [
    switchOff(root, file, past),
    ...inOtherRevisions(root, file).map((other) => {
      const original = past.originals[other] ?? past.originals[file];
      return switchOff(root, other, { ...past, originals: original === undefined ? {} : { [other]: original } });
    }),
  ]);
  return { edits, steps: [] };
}

async function pluginFolder(root: string): Promise<string> {
  if (!hasMicrok8s(root)) {
    throw refusal(`there is no microk8s here (no ${ARGS})`, "run this on the node, or give --root");
  }
  // containerd names the snap's revision, and `current` stays right after a refresh.
  const folder = await platformsFolder(root, "microk8s");
  return folder?.replace(/^\/var\/snap\/microk8s\/x?\d+\//, `${CURRENT}/`) ?? PLATFORMS.microk8s.pluginFolder;
}

export function microk8sSite(root: string): Site {
  return {
    platform: "microk8s",
    takesName: false,
    live: LIVE,
    takesFirstConfig: true,
    restart: "snap restart microk8s.daemon-containerd",
    pluginFolder: () => pluginFolder(root),
    laterFolders: () => otherPluginFolders(root),
    planInstall: (settings) => planInstall(root, settings),
    planUninstall: (past) => planUninstall(root, past),
  };
}
