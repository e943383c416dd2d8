// k3s writes its conflist at each start, so the executable takes the name host-local.
// Earlier releases kept a switched copy of that conflist, with a drop-in and a link to it. Both commands remove those.
import path from "node:path";
import { SETTING_NAMES } from "../../core/config-settings.ts";
import { PROGRAM } from "../../core/versions.ts";
import { linesOf } from "../../platform/formats/edited-file.ts";
import { k3sValue, readK3sConfig, type K3sConfig } from "../../platform/k3s-config.ts";
import { existsOnNode, hasEntry, linkTargetOf, readEditable, targetOf } from "../../platform/node-files.ts";
import { hasPlugin } from "../../platform/plugin-folders.ts";
import type { Edit } from "../changes.ts";
import { platformsFolder } from "./find-folder.ts";
import { refusal, type Past, type Plan, type Site } from "./site.ts";
import { settingsInFile, switchOff } from "./switch-file.ts";

const KEY = "flannel-cni-conf";
const NOTE = `# Added by ${PROGRAM} install, and removed by ${PROGRAM} uninstall.`;

interface K3s {
  readonly root: string;
  readonly config: K3sConfig;
  readonly live: string;
  /** An earlier release's link, which sorts before `live`. The operator may have put a file in its place. */
  readonly first: string;
  readonly copy: string;
  /** The drop-ins that name the copy. */
  readonly dropIns: readonly string[];
  /** The file that the operator's own `flannel-cni-conf` names. */
  readonly own: string | undefined;
}

export const hasK3s = (root: string): boolean => existsOnNode(root, `${readK3sConfig(root).dataDir}/agent`);

function readK3s(root: string): K3s {
  const config = readK3sConfig(root);
  const copy = path.join(path.dirname(config.configFile), `${PROGRAM}.conflist`);
  const settings = config.layers.flatMap(({ source, entries }) =>
    [...entries].filter(([key]) => key === KEY).map(([, values]) => ({ source, file: values.at(-1) })),
  );
  const ours = settings.filter(({ source, file }) => source.endsWith(`${PROGRAM}.yaml`) && file === copy);
  const own = settings.findLast((setting) => !ours.includes(setting))?.file;
  const folder = `${config.dataDir}/agent/etc/cni/net.d`;
  return {
    root,
    config,
    copy,
    live: `${folder}/10-flannel.conflist`,
    first: `${folder}/05-${PROGRAM}.conflist`,
    dropIns: [...new Set(ours.map(({ source }) => source))],
    own: own ? path.resolve("/", own) : undefined,
  };
}

/** Whatever else has been written in it stays. */
function dropInRemoval(root: string, file: string): Edit {
  const before = readEditable(root, file);
  const isOurLine = (line: string): boolean => line.trim() === NOTE || new RegExp(`^\uFEFF?["']?${KEY}\\b`).test(line);
  const rest = (before ?? "").split(/(?<=\n)/).filter((line) => !isOurLine(line));
  const isBare = linesOf(rest.join("")).every((line) => /^(---)?\s*$/.test(line));
  return { path: file, before, after: isBare ? undefined : rest.join("") };
}

function planRestoring({ root, live, first, copy, dropIns, own }: K3s, past: Past): Plan {
  const isLinked = linkTargetOf(root, first) !== undefined && own !== first;
  const theirs = hasEntry(root, first) && !isLinked ? [first] : [];
  const isCopy = (file: string): boolean => targetOf(root, file) === targetOf(root, copy);
  const inPlace = [...new Set([own ?? [], theirs, live].flat())].filter((file) => !isCopy(file));
  const edits = inPlace.map((file) => switchOff(root, file, past));
  const oldLink = isLinked ? first : undefined;
  const steps = theirs.map((file) => `${file} is yours, so it stays. Pods get it in place of k3s's own config.`);
  const restored = switchOff(root, copy, past);
  if (
    restored.before !== undefined &&
    ((own !== undefined && isCopy(own)) || restored.after !== past.originals[copy])
  ) {
    const step =
      `${copy} may hold changes of yours, so it stays, with host-local. It does not follow upgrades of k3s. ` +
      `If you do not need it, remove the ${KEY} setting that names it, and then the file.`;
    return { edits: [restored, ...edits], oldLink, steps: [step, ...steps] };
  }
  // k3s does not start while the setting names a file that is gone.
  const removals = [...dropIns.map((file) => dropInRemoval(root, file)), { ...restored, after: undefined }];
  return { edits: [...removals, ...edits], oldLink, steps };
}

/** Nothing, unless an earlier release has changed the configs. */
function planUpgrade(k3s: K3s, past: Past): Plan {
  const { root, live, first, copy, own } = k3s;
  const lasting = own ?? (existsOnNode(root, copy) ? copy : live);
  const wasSwitched = [lasting, live].some((file) => file in past.originals);
  if (!wasSwitched && !hasEntry(root, first) && !hasEntry(root, copy)) return { edits: [], steps: [] };
  // In the operator's own file, the keys that `--set` did not write stay where they are.
  const setKeys = own === undefined ? SETTING_NAMES : past.setKeys;
  return { ...planRestoring(k3s, { ...past, setKeys }), carried: settingsInFile(root, lasting, setKeys) };
}

export function k3sSite(root: string): Site {
  const k3s = readK3s(root);
  const { config } = k3s;
  const { dataDir, launch } = config;
  const stable = `${dataDir}/data/cni`;
  const isOfOneRelease = (folder: string): boolean => path.dirname(path.dirname(folder)) === `${dataDir}/data`;
  return {
    platform: "k3s",
    takesName: true,
    live: k3s.live,
    takesFirstConfig: true,
    restart: launch?.service && `systemctl restart ${launch.service}`,
    pluginFolder: async () => {
      if (!hasK3s(root)) {
        throw refusal(`there is no ${dataDir}/agent`, "start k3s once, or give the node's / with --root");
      }
      if (k3sValue(config, "container-runtime-endpoint") !== undefined) {
        throw refusal("this k3s uses a container runtime of yours", "name its CNI folder with --cni-bin-dir DIR");
      }
      const usual = hasPlugin(root, stable, "flannel") ? stable : `${dataDir}/data/current/bin`;
      return (await platformsFolder(root, "k3s", dataDir)) ?? usual;
    },
    laterFolders: (inUse) => (isOfOneRelease(inUse) ? [stable] : []),
    planInstall: (_, past, folder) => {
      if (k3sValue(config, "flannel-backend") === "none") {
        throw refusal(
          `this k3s runs without its flannel (flannel-backend is none in ${config.settings.get("flannel-backend")?.source ?? ""})`,
          "if the network in its place uses host-local, run install --as-host-local",
        );
      }
      const plan = planUpgrade(k3s, past);
      const step =
        `Run install again after each upgrade of k3s, until it is 1.28.15, 1.29.10, 1.30.6, 1.31.2 or newer. ` +
        `This k3s keeps its plugins in ${folder}, so an upgrade brings the stock host-local back.`;
      return isOfOneRelease(folder) ? { ...plan, steps: [...plan.steps, step] } : plan;
    },
    planUninstall: (past) => planRestoring(k3s, past),
  };
}
