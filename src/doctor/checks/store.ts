// What a pod's start and end need of the disk: folders that can be written, free locks and whole files.
import path from "node:path";
import { plural } from "../../core/text.ts";
import { CACHE_FOLDERS } from "../../host/runtime/cni-cache.ts";
import { PLATFORMS } from "../../host/known-paths.ts";
import { storeHealth, writeObstacle, type WriteObstacle } from "../../operator/store-health.ts";
import type { Session } from "../../store/session.ts";
import type { Facts } from "../facts/facts.ts";
import { attempt } from "../facts/gathered.ts";
import { NO_NETWORKS } from "../facts/inspection.ts";
import { findStuckHolders, STUCK_SECONDS } from "../facts/lock-holders.ts";
import { flannelDataDirOf, type PodNetwork } from "../facts/pod-networks.ts";
import { findTornFiles } from "../facts/torn-files.ts";
import { fail, ok, orElse, shellWord, some, unread, warn, type Finding } from "../finding.ts";

function judgeObstacle({ path: folder, kind }: WriteObstacle, report: typeof fail, effect: string): Finding {
  const word = shellWord(folder);
  const [fault, fix] = {
    "read-only": [
      "is on a read-only file system",
      `Run \`mount -o remount,rw "$(findmnt -n -o TARGET -T ${word} | tail -1)"\`, unless \`dmesg\` shows errors of that disk: then it needs fsck or replacing.`,
    ],
    full: ["is on a disk with no space left", `Free some space on the disk that \`df -h ${word}\` shows.`],
    "no-inodes": [
      "is on a disk that is full: it has no inodes left",
      `Delete files from the disk that \`df -i ${word}\` shows.`,
    ],
    immutable: ["is immutable", `Run \`chattr -i ${word}\`.`],
    "not-a-folder": ["is not a folder", `Run \`mv ${word} ${shellWord(`${folder}.off`)}\`.`],
  }[kind];
  return report(`${folder} ${fault ?? ""}, so ${effect}`, fix ?? "");
}

const EVERY_ADD = "no pod can start";

async function judgeStore(
  { host, network, paths }: Session,
  configured: PodNetwork | undefined,
  isInUse: boolean,
): Promise<Finding[]> {
  const isOurs = configured?.isOurs ?? true;
  const { leases, records } = storeHealth(host.root, network);
  const findings: Finding[] = [];
  if (leases) {
    findings.push(
      isInUse ? judgeObstacle(leases, fail, EVERY_ADD) : judgeObstacle(leases, warn, `${network.name} cannot be used`),
    );
  } else if (records && isOurs) {
    findings.push(judgeObstacle(records, warn, `no leaked address of ${network.name} is taken back`));
  }
  for (const { lock, isHostLocals, description, pid, isSuspended } of await findStuckHolders(paths)) {
    // Each of the two programs takes the other's lock only now and then, or never.
    const blocksAdd = isInUse && (isHostLocals ? !configured?.isOurs : isOurs);
    const effect = blocksAdd ? "every new pod waits for it" : "leaked addresses cannot be freed";
    const fix =
      pid === undefined
        ? "End that process."
        : `Run \`kill -KILL ${pid}\`, which frees the lock.${isSuspended ? " The process is stopped, and will not let go by itself." : ""}`;
    const message = `${network.name}: the lock ${lock} has been held for over ${STUCK_SECONDS} s by ${description}, so ${effect}`;
    findings.push((blocksAdd ? fail : warn)(message, fix));
  }
  return orElse(findings, ok(`${network.name}: its leases can be written, and no lock is stuck`));
}

const MOST_REMOVED_BY_NAME = 10;

async function judgeTornFiles(facts: Facts, flannelFolders: readonly string[]): Promise<Finding[]> {
  const torn = await findTornFiles(facts.root, [...CACHE_FOLDERS, ...flannelFolders]);
  if (torn.length === 0) return [];
  const files = torn.map(({ file }) => file);
  const emptyIn = new Set(torn.filter(({ isEmpty }) => isEmpty).map(({ file }) => shellWord(path.dirname(file))));
  const isMany = torn.length > MOST_REMOVED_BY_NAME && emptyIn.size > 0;
  const byName = torn.filter(({ isEmpty }) => !(isMany && isEmpty)).map(({ file }) => shellWord(file));
  const commands = [
    isMany ? `find ${[...emptyIn].join(" ")} -maxdepth 1 -type f -empty -delete` : [],
    byName.length > 0 ? `rm ${byName.join(" ")}` : [],
  ];
  const ids = (await facts.inspections()).values.flatMap(({ held }) => held.map(({ lease }) => lease.containerId));
  // With its lease gone, the sandbox may be long forgotten.
  const isAwaited = ids.some((id) => id !== "" && files.some((file) => path.basename(file).includes(id)));
  return [
    (isAwaited ? fail : warn)(
      `${plural(files.length, "file is", "files are")} empty or cut short, as after a power cut. Each can fail every DEL of its pod, which then never ends or restarts: ${some(files)}`,
      `Run \`${commands.flat().join(" && ")}\`. Then run doctor again: those pods' leases may be left behind.`,
    ),
  ];
}

export async function checkStore(facts: Facts): Promise<Finding[]> {
  const { root, sessions } = facts;
  const networks = facts.podNetworks().values;
  const inUse = networks.filter(({ isIdle, file }) => !isIdle && file !== undefined);
  const findings = unread(sessions.errors);
  for (const session of sessions.values) {
    const configured = networks.find(({ name }) => name === session.network.name);
    const isInUse = configured ? inUse.includes(configured) : inUse.length === 0;
    findings.push(...(await judgeStore(session, configured, isInUse).catch((error: unknown) => unread([error]))));
  }

  // libcni and flannel each fail an ADD whose own file they cannot write.
  const flannelFolders = inUse.flatMap(({ plugin }) => (plugin.type === "flannel" ? flannelDataDirOf(plugin) : []));
  const written = facts.winners().values.length > 0 ? [...CACHE_FOLDERS.slice(0, 1), ...flannelFolders] : [];
  const obstacles = attempt(() => written.flatMap((folder) => writeObstacle(root, folder) ?? []));
  const isSaid = findings.some(({ status, message }) => status === "fail" && message.endsWith(EVERY_ADD));
  if (!isSaid) findings.push(...obstacles.values.map((obstacle) => judgeObstacle(obstacle, fail, EVERY_ADD)));
  findings.push(...unread(obstacles.errors));
  const usual = Object.values(PLATFORMS).map(({ flannelDataDir }) => flannelDataDir);
  const torn = judgeTornFiles(facts, [...new Set([...flannelFolders, ...usual])]);
  return orElse([...findings, ...(await torn.catch((error: unknown) => unread([error])))], NO_NETWORKS);
}
