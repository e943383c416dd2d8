// k3s writes its conflist at each start: from the file named by `flannel-cni-conf`, or else from its own text.
// The operator's YAML is never edited. Their own conflist is, and without one a copy and a drop-in are added.
// Some releases ignore that setting, so a link to the file also sorts before the one that k3s writes.
import path from "node:path";
import { linesOf } from "../../platform/formats/edited-file.ts";
import { parseK3sYaml, type K3sSetting } from "../../platform/formats/k3s-settings.ts";
import { quote } from "../../core/text.ts";
import { PROGRAM } from "../../core/versions.ts";
import { configFilesIn } from "../../platform/conflists.ts";
import { k3sValue, readK3sConfig, type K3sConfig } from "../../platform/k3s-config.ts";
import { existsOnNode, hasEntry, linkTargetOf, readEditable, targetOf } from "../../platform/node-files.ts";
import { readContainerdPluginFolder, hasPlugin } from "../../platform/plugin-folders.ts";
import type { Edit } from "../changes.ts";
import { switchToHostLocal } from "../ipam-switch.ts";
import { fileNamesOurs } from "../plugin-users.ts";
import type { WantedSettings } from "../settings.ts";
import { refusal, type Past, type Plan, type Site } from "./site.ts";
import { switchOff, switchOn } from "./switch-file.ts";

const KEY = "flannel-cni-conf";
const NOTE = `# Added by ${PROGRAM} install, and removed by ${PROGRAM} uninstall.`;
const NOT_STARTED = "start k3s once, so that it writes the file; if k3s runs another network, give --conflist FILE";

interface K3s {
  readonly root: string;
  readonly config: K3sConfig;
  readonly live: string;
  /** The name that sorts before `live`. */
  readonly first: string;
  /** Whether the operator has put a file in our link's place, or named the link as `flannel-cni-conf`. */
  readonly isFirstTheirs: boolean;
  readonly copy: string;
  /** Those of ours that exist. */
  readonly dropIns: readonly string[];
  /** The operator's own `flannel-cni-conf`, which may be empty. */
  readonly own: K3sSetting | undefined;
}

export const hasK3s = (root: string): boolean => existsOnNode(root, `${readK3sConfig(root).dataDir}/agent`);

function readK3s(root: string): K3s {
  const config = readK3sConfig(root);
  const copy = path.join(path.dirname(config.configFile), `${PROGRAM}.conflist`);
  const settings = config.layers.flatMap(({ source, isFlag, entries }) =>
    [...entries].filter(([key]) => key.replace(/\+$/, "") === KEY).map(([, values]) => ({ values, source, isFlag })),
  );
  const isOurs = ({ source, values }: K3sSetting): boolean =>
    source.endsWith(`${PROGRAM}.yaml`) && values.at(-1) === copy;
  const folder = `${config.dataDir}/agent/etc/cni/net.d`;
  const first = `${folder}/05-${PROGRAM}.conflist`;
  const own = settings.findLast((setting) => !isOurs(setting));
  return {
    root,
    config,
    copy,
    live: `${folder}/10-flannel.conflist`,
    first,
    isFirstTheirs: hasEntry(root, first) && (linkTargetOf(root, first) === undefined || own?.values.at(-1) === first),
    dropIns: [...new Set(settings.filter(isOurs).map(({ source }) => source))],
    own,
  };
}

/** Before 1.28.15 the plugins are in a folder of each release's own. */
function pluginFolders({ root, config: { dataDir } }: K3s): string[] {
  const stable = `${dataDir}/data/cni`;
  const inUse =
    readContainerdPluginFolder(root, `${dataDir}/agent/etc/containerd/config.toml`) ??
    (hasPlugin(root, stable, "flannel") ? stable : `${dataDir}/data/current/bin`);
  return path.dirname(path.dirname(inUse)) === `${dataDir}/data` ? [inUse, stable] : [inUse];
}

/** Whatever else has been written in it stays. */
function dropInRemoval(root: string, file: string): Edit {
  const before = readEditable(root, file);
  const isOurLine = (line: string): boolean => line.trim() === NOTE || new RegExp(`^\uFEFF?["']?${KEY}\\b`).test(line);
  const rest = (before ?? "").split(/(?<=\n)/).filter((line) => !isOurLine(line));
  const isBare = linesOf(rest.join("")).every((line) => /^(---)?\s*$/.test(line));
  return { path: file, before, after: isBare ? undefined : rest.join("") };
}

/** It sorts first, so that the operator's drop-ins beat it, unless one of those sets the key to nothing. */
function dropInPath({ config: { configFile }, own }: K3s): string {
  const isBlankedLater = own !== undefined && own.source !== configFile;
  return isBlankedLater ? own.source.replace(/\.ya?ml$/i, `_${PROGRAM}.yaml`) : `${configFile}.d/00-${PROGRAM}.yaml`;
}

function newCopy({ root, live, copy }: K3s, settings: WantedSettings): Edit {
  const { before = "", after } = switchOn(root, live, settings, NOT_STARTED);
  return { path: copy, before: undefined, after, original: switchToHostLocal(live, before) };
}

function editsWithCopy(k3s: K3s, settings: WantedSettings): Edit[] {
  const { root, config, copy, own } = k3s;
  if (own?.isFlag) {
    throw refusal(`${own.source} gives k3s an empty --${KEY}, which beats every config file`, "remove it");
  }
  // Only a copy that we have just made gets an original, and only one that still equals it is ever removed.
  const lasting = existsOnNode(root, copy)
    ? { ...switchOn(root, copy, settings, NOT_STARTED), original: undefined }
    : newCopy(k3s, settings);
  if (k3sValue(config, KEY) === copy) return [lasting];
  const file = dropInPath(k3s);
  const before = readEditable(root, file);
  const ours = `${NOTE}\n${KEY}: ${JSON.stringify(copy)}\n`;
  if (before === undefined) return [lasting, { path: file, before, after: ours }];
  // It holds settings of the operator's, from before an uninstall.
  const after = `${before.replace(/[^\n]$/, "$&\n")}${ours}`;
  if (parseK3sYaml(file, after).at(-1)?.[1][0] !== copy) {
    throw refusal(`${KEY} cannot be added to ${file}`, "rename it");
  }
  return [lasting, { path: file, before, after }];
}

function editsWithOwn({ root, dropIns }: K3s, file: string, source: string, settings: WantedSettings): Edit[] {
  if (!path.isAbsolute(file)) {
    throw refusal(`${source} sets ${KEY} to the relative path ${quote(file)}`, "make the path absolute");
  }
  const lasting = switchOn(
    root,
    path.resolve(file),
    settings,
    `${source} names it as ${KEY}, so k3s needs it to start`,
  );
  // A setting that was added to config.yaml after the first install is hidden by our drop-in.
  return [lasting, ...dropIns.map((dropIn) => dropInRemoval(root, dropIn))];
}

/**
 * The link must not take the pods from another network that sorts before k3s's own. And Multus, which sorts first,
 * would find it broken, since its pod sees only the one folder.
 */
function mayLink({ root, live, first }: K3s, lasting: string): boolean {
  if (targetOf(root, lasting) === targetOf(root, live)) return false;
  const limit = hasEntry(root, first) ? first : live;
  return !configFilesIn(root, path.dirname(live)).some((file) => file < limit);
}

function stepsOf(k3s: K3s, lasting: string, isLinked: boolean): string[] {
  const { config, first, isFirstTheirs } = k3s;
  const steps = [];
  if (isFirstTheirs && lasting !== first) {
    steps.push(
      `${first} is no link, so edits of ${lasting} do not reach the pods. To link it, delete it and run install again.`,
    );
  } else if (!isFirstTheirs && !isLinked) {
    steps.push(
      `Some releases of k3s ignore ${KEY}, and undo this at their next start. Run install again once no other ` +
        `config sorts before k3s's own. Behind Multus, copy ${lasting} to ${first}.`,
    );
  }
  const [inUse, stable] = pluginFolders(k3s);
  if (stable !== undefined) {
    steps.push(
      `This k3s keeps its plugins in ${inUse ?? ""}, which an upgrade leaves behind. Releases from 1.28.15, 1.29.10, ` +
        `1.30.6 and 1.31.2 on find the copy in ${stable}. After an upgrade to any older one, no pod starts until you run install again.`,
    );
  }
  if (config.launch && config.launch.service === undefined && config.launch.args.length === 0) {
    steps.push(
      `k3s has no systemd unit and hides its flags. If it is given --${KEY} or --config, later edits of that ` +
        `conflist do not reach the pods: make them in ${lasting}.`,
    );
  }
  return steps;
}

function planInstall(k3s: K3s, settings: WantedSettings): Plan {
  const { root, config, live, first, isFirstTheirs, copy, own } = k3s;
  if (k3sValue(config, "flannel-backend") === "none") {
    throw refusal(
      `this k3s runs without its flannel (flannel-backend is none in ${config.settings.get("flannel-backend")?.source ?? ""})`,
      "if the network in its place uses host-local, give --conflist FILE",
    );
  }
  const ownFile = own?.values.at(-1);
  const lasting = ownFile ? path.resolve(ownFile) : copy;
  const planned = own && ownFile ? editsWithOwn(k3s, ownFile, own.source, settings) : editsWithCopy(k3s, settings);
  const edits = planned.map((edit) => (edit.path === lasting ? { ...edit, linkedFrom: first } : edit));
  const isLinked = !isFirstTheirs && mayLink(k3s, lasting);
  // Behind the link, what k3s has written since does not matter.
  const isLiveIdle = isLinked && hasEntry(root, first) && !fileNamesOurs(root, live);
  const inPlace = [isFirstTheirs ? first : [], existsOnNode(root, live) && !isLiveIdle ? live : []].flat();
  for (const file of inPlace) if (file !== lasting) edits.push(switchOn(root, file, settings, NOT_STARTED));
  const link = isFirstTheirs ? undefined : { path: first, target: isLinked ? lasting : undefined };
  return { edits, link, steps: stepsOf(k3s, lasting, isLinked) };
}

function planUninstall({ root, live, first, isFirstTheirs, copy, dropIns, own }: K3s, past: Past): Plan {
  const isCopy = (file: string): boolean => targetOf(root, file) === targetOf(root, copy);
  const ownFile = path.resolve("/", own?.values.at(-1) || copy);
  const inPlace = [...new Set([ownFile, isFirstTheirs ? first : [], live].flat())].filter((file) => !isCopy(file));
  const edits = inPlace.map((file) => switchOff(root, file, past));
  const link = isFirstTheirs ? undefined : { path: first, target: undefined };
  const steps = isFirstTheirs
    ? [`${first} is yours, so it stays, with host-local. It still sorts before k3s's own.`]
    : [];
  const restored = switchOff(root, copy, past);
  const isNamedByOperator = Boolean(own?.values.at(-1)) && isCopy(ownFile);
  if (restored.before !== undefined && (isNamedByOperator || restored.after !== past.originals[copy])) {
    const step = `${copy} may hold changes of yours, so it stays, with host-local. To be rid of it, first remove the ${KEY} setting that names it, if there is one.`;
    return { edits: [restored, ...edits], link, steps: [step, ...steps] };
  }
  // k3s does not start while the setting names a file that is gone.
  const removals = [...dropIns.map((file) => dropInRemoval(root, file)), { ...restored, after: undefined }];
  return { edits: [...removals, ...edits], link, steps };
}

export function k3sSite(root: string): Site {
  const k3s = readK3s(root);
  const { launch } = k3s.config;
  return {
    platform: "k3s",
    live: k3s.live,
    takesFirstConfig: true,
    restart: launch?.service && `systemctl restart ${launch.service}`,
    pluginFolders: () => {
      if (k3sValue(k3s.config, "container-runtime-endpoint") === undefined) return pluginFolders(k3s);
      throw refusal(
        "this k3s uses a container runtime of yours",
        "name that runtime's CNI folder with --cni-bin-dir DIR",
      );
    },
    planInstall: (settings) => planInstall(k3s, settings),
    planUninstall: (past) => planUninstall(k3s, past),
  };
}
