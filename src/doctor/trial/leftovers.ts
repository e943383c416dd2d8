// The files that a trial's DEL leaves: all of them if it fails, and a new network's store in any case.
import fs from "node:fs";
import { isCanonical } from "../../core/address.ts";
import { readLocation } from "../../core/config.ts";
import { parseGoJson } from "../../core/go-json.ts";
import { parseLeaseText } from "../../core/lease.ts";
import { bestEffort, listFolder, readBounded, underRoot, unlessAbsent } from "../../host/files.ts";
import { allocatingPlugin, type Conflist } from "../../platform/formats/conflist.ts";
import { missingFolders } from "../../platform/node-files.ts";
import { storePaths } from "../../store/paths.ts";
import { flannelDataDirOf } from "../facts/pod-networks.ts";

/** Notes what is there before the ADD. Call the function that it returns once the trial's netns is gone. */
export function watchFiles(root: string, conflist: Conflist, containerId: string): () => void {
  const ipam = JSON.stringify({ name: conflist.name, ipam: allocatingPlugin(conflist)?.ipam ?? {} });
  const paths = bestEffort(() => storePaths(root, readLocation(parseGoJson(ipam))));
  const flannelFolders = conflist.plugins
    .filter(({ type }) => type === "flannel")
    .map((plugin) => underRoot(root, flannelDataDirOf(plugin)));
  const missing = [...flannelFolders, ...(paths ? [paths.leases, paths.home] : [])].flatMap((folder) =>
    missingFolders("/", folder),
  );
  const before = new Set(paths && listFolder(paths.leases));

  const tidyStore = ({ leases, home }: NonNullable<typeof paths>): void => {
    const isTrials = (name: string): boolean =>
      parseLeaseText(bestEffort(() => readBounded(`${leases}/${name}`).text) ?? "").containerId === containerId;
    for (const name of listFolder(leases).filter(isCanonical).filter(isTrials)) fs.unlinkSync(`${leases}/${name}`);
    // The store stays as soon as it is another pod's too.
    if (listFolder(leases).some(isCanonical) || [...before].some(isCanonical)) return;
    for (const name of listFolder(leases).filter((each) => !before.has(each) && !isCanonical(each))) {
      fs.unlinkSync(`${leases}/${name}`);
    }
    if (missing.includes(home)) fs.rmSync(home, { recursive: true, force: true });
  };

  return () => {
    for (const folder of flannelFolders) unlessAbsent(() => fs.unlinkSync(`${folder}/${containerId}`));
    if (paths) tidyStore(paths);
    // One that another pod has begun to use is not empty, and stays.
    for (const folder of missing.toSorted().reverse()) bestEffort(() => fs.rmdirSync(folder));
  };
}
