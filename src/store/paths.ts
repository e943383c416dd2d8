import path from "node:path";
import type { Location } from "../core/config.ts";
import { underRoot } from "../host/files.ts";

export const RECORDS_FOLDER = ".host-local-gc";

export interface StorePaths {
  /** host-local's directory. Nothing of ours goes in it but leases. */
  readonly leases: string;
  /** The file that host-local locks with flock. */
  readonly hostLocalLock: string;
  readonly home: string;
  readonly records: string;
  readonly events: string;
  /** A hard link to each recorded lease. It pins the inode, so a lookalike cannot get its number. */
  readonly links: string;
  /** A hard link to host-local's lock file, by which we know the lease directory. */
  readonly anchor: string;
  readonly storeLock: string;
  readonly sweepLock: string;
  /** What the running sweep has done, and what it holds. */
  readonly sweepProgress: string;
}

export function storePaths(root: string, { dataDir, name }: Pick<Location, "dataDir" | "name">): StorePaths {
  const base = underRoot(root, path.resolve(dataDir));
  const leases = `${base}/${name}`;
  const home = `${base}/${RECORDS_FOLDER}/${name}`;
  return {
    leases,
    hostLocalLock: `${leases}/lock`,
    home,
    records: `${home}/records`,
    events: `${home}/events`,
    links: `${home}/links`,
    anchor: `${home}/anchor`,
    storeLock: `${home}/store.lock`,
    sweepLock: `${home}/sweep.lock`,
    sweepProgress: `${home}/sweep-progress`,
  };
}
